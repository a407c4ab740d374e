#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -e

if [ "$1" = remove ] || [ "$1" = abort-install ] || [ "$1" = disappear ]; then
  for file in $(LC_ALL=C dpkg-divert --list @PACKAGE@ | cut -d ' ' -f 3); do
    dpkg-divert --quiet --package @PACKAGE@ --rename --remove "$file"
  done
fi

#DEBHELPER#
