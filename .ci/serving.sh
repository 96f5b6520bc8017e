# Sourced by the checks: a scratch folder, and one server at a time, both gone when the script ends.
scratch=$(mktemp --directory)
server=
trap 'stop_server; rm -rf "$scratch"' EXIT

# start_server COMMAND...: serves from $scratch/data on a free port, and sets $url.
start_server() {
    local port tries=0
    port=$(python3 -c 'import socket; print(socket.create_server(("127.0.0.1", 0)).getsockname()[1])')
    url=http://127.0.0.1:$port
    FITLINE_PORT=$port FITLINE_DATA_DIR=$scratch/data setsid "$@" > "$scratch/server.log" 2>&1 &
    server=$!
    until curl --silent --fail --output /dev/null "$url/readyz"; do
        if ((++tries > 1500)) || ! kill -0 "$server"; then
            cat "$scratch/server.log" >&2
            return 1
        fi
        sleep 0.2
    done
}

# Kills the server and its workers without warning, which must lose nothing.
stop_server() {
    [[ -n $server ]] || return 0
    kill -KILL -- "-$server" || true
    wait "$server" 2> /dev/null || true
    server=
}
