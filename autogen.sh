#!/bin/sh
# Generates ./configure from a checkout. A release tarball already has it.
set -eu
cd "$(dirname "$0")"
exec autoreconf --install
