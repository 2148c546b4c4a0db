# Publishes the image of a version's tag, for x86-64 and Arm. It needs the variables IMAGE, which is the image's
# full name without a tag, and REGISTRY_USER, and the secret REGISTRY_TOKEN.
name: Release
on:
  push:
    tags: ["v*"]
permissions:
  contents: read
env:
  IMAGE: ${{ vars.IMAGE }}
  REGISTRY_USER: ${{ vars.REGISTRY_USER }}

jobs:
  build:
    strategy:
      matrix:
        cuda: [12, 13]
        runner: [ubuntu-24.04, ubuntu-24.04-arm]
    runs-on: ${{ matrix.runner }}
    timeout-minutes: 90
    env:
      CUDA: ${{ matrix.cuda }}
    steps:
      - uses: actions/checkout@v7
      - run: ci/container
        env:
          REGISTRY: "yes"
      - run: |
          docker login --username "$REGISTRY_USER" --password-stdin "${IMAGE%%/*}" <<<"$TOKEN"
          docker tag rankproof:runtime "$IMAGE:$GITHUB_REF_NAME-cuda$CUDA-$(uname -m)"
          docker push "$IMAGE:$GITHUB_REF_NAME-cuda$CUDA-$(uname -m)"
        env:
          TOKEN: ${{ secrets.REGISTRY_TOKEN }}

  join:
    needs: build
    runs-on: ubuntu-24.04
    timeout-minutes: 10
    steps:
      - run: |
          docker login --username "$REGISTRY_USER" --password-stdin "${IMAGE%%/*}" <<<"$TOKEN"
          for cuda in 12 13; do
            tag=$IMAGE:$GITHUB_REF_NAME-cuda$cuda
            docker buildx imagetools create --tag "$tag" "$tag-x86_64" "$tag-aarch64"
          done
        env:
          TOKEN: ${{ secrets.REGISTRY_TOKEN }}
