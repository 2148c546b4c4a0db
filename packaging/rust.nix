# The Rust project's own toolchain, because nixpkgs' is older than the workspace needs.
{ pkgs }:
let
  version = "1.100.1";
  target = pkgs.stdenv.hostPlatform.rust.rustcTarget;
  hashes = {
    x86_64-unknown-linux-gnu = "0b9af2dbe8d25733adcaac2da452fbe3e43cf4300255102d20d4d1c2e386935d";
    aarch64-unknown-linux-gnu = "f86f656ac30e656a306e3af48b8333fe9e9616454301714358c05a91dfd2754e";
  };
in
pkgs.stdenv.mkDerivation {
  pname = "rust";
  inherit version;
  src = pkgs.fetchurl {
    url = "https://static.rust-lang.org/dist/2026-11-27/rust-${version}-${target}.tar.gz";
    sha256 = hashes.${target};
  };
  nativeBuildInputs = [ pkgs.autoPatchelfHook ];
  buildInputs = [
    pkgs.stdenv.cc.cc.lib
    pkgs.zlib
  ];
  dontStrip = true;
  installPhase = ''
    bash install.sh --prefix=$out --disable-ldconfig \
      --components=rustc,rust-std-${target},cargo,clippy-preview,rustfmt-preview
  '';
  # The bundled linker does not record where Nix keeps MPI, as Nix's own does.
  setupHook = pkgs.writeText "rust-setup-hook" ''
    export CARGO_TARGET_X86_64_UNKNOWN_LINUX_GNU_RUSTFLAGS="-Clinker-features=-lld"
  '';
  # buildRustPackage asks its compiler for these.
  passthru = {
    inherit (pkgs.rustc) targetPlatforms badTargetPlatforms;
  };
}
