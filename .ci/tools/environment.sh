# Shared by .ci/deploy and .ci/release, which source it at the repository's root.

make --silent setup
uv="$PWD/.venv/bin/uv"

# Lambda's version.
python313="$PWD/build/python3.13"
[ -x "$python313/bin/python3.13" ] ||
  micromamba create --yes --quiet --prefix "$python313" --channel conda-forge python=3.13 pip

# Nothing here may find real credentials or a real endpoint.
unset "${!AWS_@}" "${!HOLDALL_@}"
export AWS_ACCESS_KEY_ID=test AWS_SECRET_ACCESS_KEY=test AWS_DEFAULT_REGION=us-east-1
export AWS_ENDPOINT_URL=http://127.0.0.1:9 AWS_EC2_METADATA_DISABLED=true
export AWS_CONFIG_FILE=/dev/null AWS_SHARED_CREDENTIALS_FILE=/dev/null

step() { printf '\n== %s (%d s)\n' "$1" "$SECONDS"; }

# environment FOLDER PYTHON WHAT...: a virtual environment with these installed.
environment() {
  "$uv" venv --quiet --allow-existing --python "$2" "$1"
  "$uv" pip install --quiet --python "$1/bin/python" "${@:3}"
}

# Prints the wheel's path. It is built from the source distribution, so that is checked too.
build_wheel() {
  rm -rf "$1"
  "$uv" build --quiet --python .venv/bin/python --out-dir "$1"
  echo "$1"/holdall-*.whl
}
