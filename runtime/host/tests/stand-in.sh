#!/bin/sh
# Plays a service manager's command, under the name of the link that leads here. It records each
# call beside that link, and fails if a file there is called fail-ARGUMENT.
here=${0%/*}
echo "${0##*/} $*" >>"$here/calls"
for word; do
    if [ -e "$here/fail-$word" ]; then
        echo "told to fail" >&2
        exit 1
    fi
done
# launchd still shows a job for a moment after it is booted out.
if [ "$1" = print ]; then
    [ -e "$here/shown" ] && exit 113
    : >"$here/shown"
fi
