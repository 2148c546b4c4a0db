{
  description = "Checks that every GPU and MPI rank computes the right numbers at the right speed";

  inputs.nixpkgs.url = "github:NixOS/nixpkgs/nixos-26.05";

  outputs =
    { self, nixpkgs }:
    let
      forEachSystem =
        outputsOf:
        nixpkgs.lib.genAttrs [ "x86_64-linux" "aarch64-linux" ] (
          system:
          outputsOf (
            import ./packaging/outputs.nix {
              source = self;
              # NVIDIA's libraries are unfree. Only the `cuda` outputs use them.
              pkgs = import nixpkgs {
                inherit system;
                config.allowUnfree = true;
              };
            }
          )
        );
    in
    {
      packages = forEachSystem (outputs: outputs.packages);
      devShells = forEachSystem (outputs: outputs.devShells);
      checks = forEachSystem (outputs: outputs.checks);
    };
}
