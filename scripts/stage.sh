#!/bin/bash
# Run a command under a title, and say how long it took.  usage: stage.sh TITLE COMMAND...
title=$1
shift
echo "==> $title"
"$@"
status=$?
if ((status)); then outcome=failed; else outcome='done'; fi
echo "<== ${title% (*}: $outcome in $SECONDS s"
exit $status
