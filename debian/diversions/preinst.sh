#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -e

files='@FILES@'

# The mark goes in front, since ldconfig considers every file whose name starts with "lib".
if [ "$1" = install ] || [ "$1" = upgrade ]; then
  for file in $files; do
    diverted="${file%/*}/distrib.${file##*/}"
    dpkg-divert --quiet --package @PACKAGE@ --rename --divert "$diverted" --add "$file"
  done
fi

#DEBHELPER#
