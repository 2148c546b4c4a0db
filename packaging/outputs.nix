# The flake's outputs for one system.
{ pkgs, source }:
let
  inherit (pkgs) lib;
  manifest = lib.importTOML "${source}/Cargo.toml";

  rust = import ./rust.nix { inherit pkgs; };
  rustPlatform = pkgs.makeRustPlatform {
    cargo = rust;
    rustc = rust;
  };

  # The build finds MPI through mpicc, and reads its header with bindgen.
  buildTools = [
    pkgs.openmpi
    pkgs.rustPlatform.bindgenHook
  ];

  cpu = rustPlatform.buildRustPackage {
    pname = "rankproof";
    inherit (manifest.workspace.package) version;
    src = source;
    cargoLock.lockFile = "${source}/Cargo.lock";
    cargoBuildFlags = [ "--package=rankproof" ];
    nativeBuildInputs = buildTools ++ [ pkgs.installShellFiles ];
    buildInputs = [ pkgs.openmpi ];
    # The tests are in `checks`.
    doCheck = false;
    postInstall = ''
      for shell in bash fish zsh; do
        installShellCompletion --cmd rankproof --$shell <($out/bin/rankproof completions $shell)
      done
    '';
    meta = {
      mainProgram = "rankproof";
      license = [
        lib.licenses.mit
        lib.licenses.asl20
      ];
    };
  };

  useCuda = ''
    . ${./host-driver.sh}
    export LD_LIBRARY_PATH=${
      lib.makeLibraryPath [
        pkgs.cudaPackages.cuda_nvrtc
        pkgs.cudaPackages.libcublas
        pkgs.cudaPackages.libcufft
        pkgs.cudaPackages.libcusparse
        pkgs.cudaPackages.nccl
        pkgs.addDriverRunpath.driverLink
      ]
    }:$(host_driver_folder)''${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
  '';

  cuda = pkgs.writeShellScriptBin "rankproof" ''
    PATH=''${PATH:+$PATH:}${lib.makeBinPath [ pkgs.coreutils ]}
    ${useCuda}
    exec ${lib.getExe cpu} "$@"
  '';

  shellWith =
    shellHook:
    pkgs.mkShell {
      inherit shellHook;
      packages = buildTools ++ [
        rust
        pkgs.jq
        # Open MPI does not start a program by itself without ssh, as the examples in the docs do.
        pkgs.openssh
        pkgs.shellcheck
      ];
    };
in
{
  packages = {
    inherit cpu cuda;
    default = cuda;
  };
  devShells = {
    default = shellWith "";
    cuda = shellWith useCuda;
  };
  checks.tests = cpu.overrideAttrs (old: {
    doCheck = true;
    cargoTestFlags = [ "--workspace" ];
    nativeBuildInputs = old.nativeBuildInputs ++ [
      pkgs.mpiCheckPhaseHook
      pkgs.openssh
    ];
  });
}
