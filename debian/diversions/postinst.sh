#!/bin/sh
# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
set -e

files='@FILES@'

# Another build may have other names, so an upgrade gives back those that it no longer has.
if [ "$1" = configure ]; then
  for file in $(LC_ALL=C dpkg-divert --list @PACKAGE@ | cut -d ' ' -f 3); do
    case " $files " in
      *" $file "*) ;;
      *) dpkg-divert --quiet --package @PACKAGE@ --rename --remove "$file" ;;
    esac
  done
fi

#DEBHELPER#
