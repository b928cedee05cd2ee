#!/bin/bash
# The part of tpu.py that runs on each worker. Arguments: JOB ACTION ...
# gcloud repeats a call whose connection drops, so each action is safe to repeat.
set -euo pipefail
home=~/octojax-job job=$1 action=$2
shift 2
mkdir -p "$home/code" "$home/$job"
cd "$home/$job"
# A running command holds both locks: the job's own, and the worker's.
running() { ! flock --nonblock lock true; }

case $action in
state)
    if running; then echo state=running
    elif ! flock --wait 1 ../lock true; then echo state=busy
    else echo "state=$(cat status 2>/dev/null || echo none)"
    fi ;;
stop)
    if running; then
        kill -TERM "$(cat pid)" || true
        flock --wait 180 lock true || { kill -KILL -- "-$(cat group)"; flock lock true; }
    fi ;;
install)
    loginctl enable-linger || true  # or systemd removes the shared memory of a user who has logged out
    cd ../code
    tar --extract --file ~/"$1"
    [[ -x ../tools/bin/uv ]] || python3 -m pip install --quiet --target ../tools 'uv>=0.14,<0.15'
    ../tools/bin/uv sync --quiet --frozen --inexact "${@:2}"
    ../tools/bin/uv pip install --quiet --no-config --python .venv 'jax[tpu]' ;;
start)
    [[ $(cat attempt 2>/dev/null) != "$1" ]] || exit 0
    exec 8>../lock 9>lock
    flock --nonblock 8
    flock --wait 10 9
    rm -f status pid
    echo "$1" >attempt
    # shellcheck disable=SC2016
    setsid --fork bash -c '
        trap "" HUP  # which logind sends straight after the SIGTERM of a shutdown
        echo $$ >group
        (cd ../code && exec "$@" 8>&- 9>&-) &
        echo $! >pid
        wait $!
        echo $? >status' command "${@:2}" </dev/null &>>log ;;
log)
    echo "--- $(hostname), status $(cat status 2>/dev/null)
$(tail --lines 12 log 2>/dev/null)" ;;
esac
