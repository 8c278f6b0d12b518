#!/bin/sh
# Usage: unshare --mount sh in_a_copy.sh EMPTY_FOLDER FILE SCRIPT
#
# Runs SCRIPT in a copy of this system, in a folder that holds FILE. The copy is an overlay whose
# changes are in memory, so they end with the mount namespace.
set -eu
mount -t tmpfs changes "$1"
cd "$1"
mkdir changes work root
mount -t overlay copy -o lowerdir=/,upperdir=changes,workdir=work root
mount --rbind /dev root/dev
mount --rbind /proc root/proc
mkdir root/weir-test
cp "$2" root/weir-test/
exec chroot root env --ignore-environment --chdir=/weir-test \
    PATH=/usr/sbin:/usr/bin:/sbin:/bin sh -exc "$3"
