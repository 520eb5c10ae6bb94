# Source this to build in the folder of 20-lints.sh, and reuse the procedural macros that it compiled.
# Cargo would otherwise compile them anew, with other settings, for a `--target` or another profile.
export CARGO_TARGET_DIR=$PWD/target/lints
export CARGO_PROFILE_DEV_BUILD_OVERRIDE_DEBUG=false CARGO_PROFILE_DEV_BUILD_OVERRIDE_STRIP=none
