# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Owns the names that rdma-core's RPM packages own for MANA, with no code behind them.
Name:    libibverbs
Version: %(pkg-config --modversion libibverbs | cut -d. -f3).0
Release: 1
Summary: Stand-in for libibverbs and rdma-core-devel
License: GPL-2.0-only OR Linux-OpenIB

%description
For tests only.

%install
for file in %{_libdir}/libmana.so.1 %{_libdir}/libmana.so %{_libdir}/libibverbs/libmana-rdmav34.so \
  %{_libdir}/pkgconfig/libmana.pc %{_includedir}/infiniband/manadv.h %{_mandir}/man7/manadv.7 \
  %{_mandir}/man3/manadv_alloc_pd.3 %{_mandir}/man3/manadv_init_obj.3 \
  %{_mandir}/man3/manadv_set_context_attr.3; do
  install -D -m 644 /dev/null %{buildroot}$file
done
echo 'driver mana' | install -D -m 644 /dev/stdin %{buildroot}%{_sysconfdir}/libibverbs.d/mana.driver

%files
%config(noreplace) %{_sysconfdir}/libibverbs.d/mana.driver
%{_libdir}/*
%{_includedir}/infiniband
%{_mandir}/man?/*
