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
    (cd "$compat" && shellcheck common.sh ./*/run)
}

# Usage: maven_test MODULES. Checkstyle runs first, and a module without tests fails.
maven_test() {
    need mvn maven
    (cd "$compat" && mvn --fail-at-end --projects "$1" --also-make test)
}
