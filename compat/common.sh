# shellcheck shell=bash
# Shared by the suites' run scripts.

compat=$(cd "$(dirname "${BASH_SOURCE[0]}")" && pwd)
root=$(dirname "$compat")
work=$root/target/compat

fail() {
    echo "$*" >&2
    exit 1
}

# Absolute, because each test runner has a working directory of its own.
LARDER_BIN=$(realpath -m "${LARDER_BIN:-$root/target/release/larder}")
export LARDER_BIN
[[ -x $LARDER_BIN ]] ||
    fail "No binary at $LARDER_BIN: run 'cargo build --release', or set LARDER_BIN."

# Usage: install_package PACKAGE. Puts a conda-forge package's programs first on the PATH.
install_package() {
    local prefix=$work/conda/$1
    if [[ ! -d $prefix/bin ]]; then
        command -v micromamba >/dev/null || fail "Install $1, or micromamba to fetch it with."
        micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$1"
    fi
    PATH=$prefix/bin:$PATH
}

# Usage: need PROGRAM PACKAGE
need() {
    command -v "$1" >/dev/null || install_package "$2"
}

# Usage: need_java VERSION. Points JAVA_HOME at a JDK that is at least that new.
need_java() {
    local javac
    for javac in "${JAVA_HOME:-}/bin/javac" "$(command -v javac)" /usr/lib/jvm/*/bin/javac; do
        if [[ -x $javac ]] && "$javac" --release "$1" -version &>/dev/null; then
            JAVA_HOME=$(dirname "$(dirname "$(realpath "$javac")")")
            export JAVA_HOME
            return
        fi
    done
    install_package openjdk
    export JAVA_HOME=$work/conda/openjdk/lib/jvm
}

lint_scripts() {
    need shellcheck shellcheck
    (cd "$compat" && shellcheck common.sh ./*/run hazelcast/real-member)
}

# Usage: maven_test MODULES [FLAG...]. Checkstyle runs first, and a module without tests fails.
maven_test() {
    need mvn maven
    (cd "$compat" && mvn --fail-at-end --projects "$1" --also-make test "${@:2}")
}

# Usage: python_test FOLDER [SCRIPT...]. Lints the scripts too. pytest fails if it finds no test.
python_test() (
    cd "$compat/$1" || exit
    [[ -x $work/venv/bin/pip ]] || python3 -m venv "$work/venv"
    "$work/venv/bin/pip" install --quiet --disable-pip-version-check -r requirements.txt
    "$work/venv/bin/ruff" check --no-cache . "${@:2}"
    "$work/venv/bin/ruff" format --no-cache --check . "${@:2}"
    "$work/venv/bin/pytest"
)

# Usage: node_test FOLDER
node_test() (
    need npm nodejs
    cd "$compat/$1" || exit
    npm ci --no-audit --no-fund
    npm run lint
    mkdir -p "$work"
    npm test | tee "$work/node.log"
    # Node counts a file without tests as one test that passed.
    files=(./*.test.js)
    awk -v files=${#files[@]} '$2 == "pass" && $3 > files { ran = 1 } END { exit !ran }' \
        "$work/node.log" || fail "No Node.js test ran."
)
