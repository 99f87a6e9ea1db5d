# shellcheck shell=bash
# The set-up that the project's scripts share. Source it. It gives $root, the checkout, and $work, a folder
# that is removed at the end, after the server of start_server and any background jobs are stopped.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
work=$(mktemp -d "${TMPDIR:-/tmp}/walsift-run-XXXXXX")
chmod 755 "$work" # The server may run as another user.

# Debian's names. NN stands for the major version of its PostgreSQL.
build_packages=(gcc libc6-dev meson ninja-build pkg-config uthash-dev libicu-dev libpq-dev libsqlite3-dev)
server_packages=(postgresql-NN)
# shellcheck disable=SC2034 # For the scripts.
test_packages=(
    "${build_packages[@]}" "${server_packages[@]}" postgresql-NN-wal2json
    binutils g++ kcat libcriterion-dev libnats-dev libuv1-dev locales nats-server openssl pgbouncer
    python3 tzdata
)

die() {
    printf '%s: %s\n' "${0##*/}" "$*" >&2
    exit 1
}

# stop_tree PID: ends a process that this script started, and its descendants.
stop_tree() {
    local children child
    children=$(cat /proc/"$1"/task/*/children 2>/dev/null) || true
    kill "$1" 2>/dev/null || true
    for child in $children; do stop_tree "$child"; done
}

clean_up() {
    local job
    trap '' INT TERM HUP PIPE
    for job in $(jobs -p); do stop_tree "$job"; done
    if [ -e "$work/server/data/postmaster.pid" ]; then
        as_server_user "$bindir/pg_ctl" stop --pgdata="$work/server/data" --mode=immediate >/dev/null || true
    fi
    # Interrupted tests stop their own servers, which takes a moment.
    for _ in {1..100}; do
        compgen -G "$work/walsift-??????" >/dev/null || break
        sleep 0.1
    done
    wait
    rm -rf "$work"
}
trap clean_up EXIT
trap 'exit 129' HUP
trap 'exit 130' INT
trap 'exit 141' PIPE
trap 'exit 143' TERM

# quietly COMMAND...: shows the output only if the command fails.
quietly() {
    local log
    log=$(mktemp "$work/log-XXXXXX")
    "$@" >"$log" 2>&1 || {
        cat "$log" >&2
        die "failed: $*"
    }
}

as_root() {
    if [ "$EUID" = 0 ]; then "$@"; else sudo "$@"; fi
}

# The newest server that is installed; nothing if there is none.
debian_server_version() {
    { compgen -G '/usr/lib/postgresql/*/bin/initdb' || true; } | cut -d/ -f5 | sort -n | tail -n 1
}

# missing_packages VERSION PACKAGE...
missing_packages() {
    local version=$1 package
    shift
    for package in "${@/NN/$version}"; do
        [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
            echo "$package"
    done
}

# Left to itself, the server's package would also create a cluster and start it on a TCP port.
install_packages() {
    local no_cluster=/etc/postgresql-common/createcluster.d/walsift.conf
    # shellcheck disable=SC2016 # The inner shell expands them.
    quietly as_root bash -c '
        trap "rm -f $0" EXIT
        mkdir -p "${0%/*}" && echo "create_main_cluster = false" >"$0"
        DEBIAN_FRONTEND=noninteractive apt-get -o DPkg::Lock::Timeout=300 install --yes --no-install-recommends "$@"
    ' "$no_cluster" "$@"
}

# need_packages PACKAGE...: installs those that are missing, or names them where it cannot.
need_packages() {
    local version missing
    if ! command -v apt-get >/dev/null || ! command -v dpkg-query >/dev/null; then
        echo "This is not Debian, so nothing is installed. Needed, by Debian's names: $*" >&2
        return
    fi
    version=$(debian_server_version)
    mapfile -t missing < <(missing_packages "${version:-NN}" "$@")
    [ ${#missing[@]} -gt 0 ] || return 0

    # The first use of sudo asks for the password, so it is not quiet.
    as_root true || die "as root, install these packages (NN is PostgreSQL's version): ${missing[*]}"
    as_root apt-get update -qq || echo "Going on with the package lists as they are." >&2
    : "${version:=$(apt-cache depends postgresql | sed -n 's/.*: postgresql-\([0-9]*\)$/\1/p')}"
    mapfile -t missing < <(missing_packages "$version" "$@")
    echo "Installing ${missing[*]}"
    install_packages "${missing[@]}"
}

# configure NAME MESON_OPTION...: sets $build to build-NAME, which git ignores and the next run reuses.
configure() {
    build=$root/build-$1
    shift
    if ! mkdir -p "$build" 2>/dev/null || [ ! -O "$build" ]; then
        build=$work/${build##*/}
    fi

    # Meson finds dependencies once, so other options or packages need a new start.
    local recipe
    recipe="$root ${CC:-} $* $(pkg-config --list-all 2>/dev/null | sort | cksum)"
    if [ "$(cat "$build/recipe" 2>/dev/null)" != "$recipe" ]; then
        rm -rf "$build"
        quietly meson setup "$build" "$root" "$@"
        echo "$recipe" >"$build/recipe"
    fi
}

# compile [TARGET...]
# shellcheck disable=SC2120 # The targets are optional.
compile() {
    echo "Building in $build"
    quietly ninja -C "$build" "$@"
}

# PostgreSQL refuses to run as root.
as_server_user() {
    if [ "$EUID" = 0 ]; then
        (cd / && setpriv --reuid="$server_user" --regid="$(id -g "$server_user")" --clear-groups "$@")
    else
        "$@"
    fi
}

# start_server [SETTING...]: starts a throwaway server on a Unix socket, and sets $bindir and $conninfo.
# shellcheck disable=SC2120 # The settings are optional.
start_server() {
    local folder=$work/server variable
    bindir=${PG_BINDIR:-/usr/lib/postgresql/$(debian_server_version)/bin}
    [ -x "$bindir/initdb" ] || die "there is no PostgreSQL server in $bindir: set PG_BINDIR"
    for variable in "${!PG@}"; do
        [ "$variable" = PG_BINDIR ] || unset "$variable"
    done

    mkdir -m 700 "$folder"
    if [ "$EUID" = 0 ]; then
        server_user=$(id -un postgres 2>/dev/null || echo nobody)
        chown "$server_user" "$folder"
    fi
    quietly as_server_user "$bindir/initdb" --pgdata="$folder/data" --username=postgres --auth=trust \
        --encoding=UTF8 --locale=C --no-sync
    printf '%s\n' "wal_level = logical" "timezone = 'UTC'" "fsync = off" "listen_addresses = ''" \
        "unix_socket_directories = '$folder'" "$@" >>"$folder/data/postgresql.conf"
    as_server_user "$bindir/pg_ctl" start --pgdata="$folder/data" --log="$folder/log" --wait >/dev/null ||
        die "the server did not start: $(cat "$folder/log")"
    conninfo="host=$folder user=postgres dbname=postgres"
}

# sql STATEMENTS: runs them on that server, and prints bare values.
sql() {
    "$bindir/psql" --no-psqlrc --quiet --no-align --tuples-only --dbname="$conninfo" --command="$1"
}
