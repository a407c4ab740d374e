# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# Owns the names that rdma-core's RPM packages own for MANA, with no code behind them, and provides
# the names in the file that the macro `needs` gives.
%bcond_without mana

Name:     libibverbs
Version:  %{release_number}
Release:  1
Summary:  Stand-in for libibverbs, rdma-core-devel and the rest of a Red Hat system
License:  GPL-2.0-only OR Linux-OpenIB
Provides: %(sort -u %{needs} | paste -sd ' ')
AutoReq:  no

%description
For tests only.

%if %{with mana}
%install
for file in %{_libdir}/libmana.so.1 %{_libdir}/libmana.so %{_libdir}/libibverbs/libmana-rdmav34.so \
  %{_libdir}/pkgconfig/libmana.pc %{_includedir}/infiniband/manadv.h %{_mandir}/man7/manadv.7 \
  %{_mandir}/man3/manadv_alloc_pd.3 %{_mandir}/man3/manadv_init_obj.3 \
  %{_mandir}/man3/manadv_set_context_attr.3; do
  install -D -m 644 /dev/null %{buildroot}$file
done
echo 'driver mana' | install -D -m 644 /dev/stdin %{buildroot}%{_sysconfdir}/libibverbs.d/mana.driver
%endif

%files
%if %{with mana}
%config(noreplace) %{_sysconfdir}/libibverbs.d/mana.driver
%{_libdir}/*
%{_includedir}/infiniband
%{_mandir}/man?/*
%endif
