# SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
# libibverbs and rdma-core-devel own the usual names of our files, and RPM has no diversions. So
# ours go in folders of their own, and the driver file and the loader are pointed at them.

%ifarch x86_64
%bcond_without simulator
%else
%bcond_with simulator
%endif

%global private_libdir %{_libdir}/libmana
%global driver_file %{_sysconfdir}/libibverbs.d/mana.driver
%global our_driver_file %{_datadir}/libmana/mana.driver
%global state_dir %{_localstatedir}/lib/libmana
# Not beside the other, since libibverbs reads every file there.
%global saved_driver_file %{state_dir}/mana.driver
%global __provides_exclude_from ^%{private_libdir}/(mana-sim|pkgconfig)/

# Saves libibverbs' driver file, if it has one, and puts ours in its place. RPM may have set ours
# aside as a changed configuration file, where libibverbs would still read it.
%global take_driver_file %{expand:
ours=$(cat %{our_driver_file})
for copy in %{driver_file}.rpmsave %{driver_file}.rpmorig; do
  [ "$(cat $copy 2>/dev/null)" != "$ours" ] || rm -f $copy
done
if [ -e %{driver_file}.rpmnew ]; then
  mv -f %{driver_file}.rpmnew %{saved_driver_file}
elif [ ! -e %{driver_file} ]; then
  rm -f %{saved_driver_file}
elif [ "$(cat %{driver_file})" != "$ours" ]; then
  cp -p %{driver_file} %{saved_driver_file}
fi
mkdir -p %{_sysconfdir}/libibverbs.d
install -m 644 %{our_driver_file} %{driver_file}}

Name:           libmana
Version:        0.1.0
Release:        1%{?dist}
Summary:        RDMA provider for the Microsoft Azure Network Adapter
License:        GPL-2.0-only OR Linux-OpenIB
Source0:        %{name}-%{version}.tar.gz
ExclusiveArch:  x86_64 aarch64

BuildRequires:  cmake >= 3.21
BuildRequires:  cmake(CLI11)
BuildRequires:  cmake(fmt)
BuildRequires:  cmake(nlohmann_json)
BuildRequires:  gcc-c++
BuildRequires:  make
BuildRequires:  pkgconfig(libibverbs)
%if %{with simulator}
BuildRequires:  pkgconfig(libmnl)
BuildRequires:  pkgconfig(libpcap)
BuildRequires:  pkgconfig(zlib)
BuildRequires:  zydis-devel
%endif
# No upper bound: the provider checks the library that loads it, and forks count from 2510 or so.
Requires:       libibverbs >= 36
Requires:       coreutils

%description
libibverbs loads this library for MANA devices, in place of its own. Other
devices keep their providers, and removing this package gives MANA back.
It includes mana-check, which tells whether RDMA works on this machine.

%package devel
Summary:        Header and manual pages for libmana
Requires:       %{name}%{?_isa} = %{version}-%{release}
Requires:       rdma-core-devel

%description devel
The header, pkg-config file and manual pages of the manadv calls. To build
with them, put %{private_libdir}/pkgconfig in PKG_CONFIG_PATH.

%if %{with simulator}
%package -n mana-sim
Summary:        Simulator of the Microsoft Azure Network Adapter
Requires:       %{name}%{?_isa} = %{version}-%{release}

%description -n mana-sim
mana-sim stands in for the kernel driver and the adapter, so that unmodified
RDMA programs run on a machine with neither. It needs no root.
%endif

%prep
%setup -q

%build
%{?set_build_flags}
cmake -S . -B build-rpm -DCMAKE_BUILD_TYPE=None -DCMAKE_INSTALL_PREFIX=%{_prefix} \
  -DCMAKE_INSTALL_LIBDIR=%{_lib}/libmana -DCMAKE_INSTALL_INCLUDEDIR=include/libmana \
  -DBUILD_TESTING=OFF -DMANA_WERROR=OFF -DMANA_CHECK=ON \
  -DMANA_SIM=%{?with_simulator:ON}%{!?with_simulator:OFF} \
  -DCMAKE_UNITY_BUILD=ON -DCMAKE_UNITY_BUILD_BATCH_SIZE=0
cmake --build build-rpm %{?_smp_mflags}

%install
DESTDIR=%{buildroot} cmake --install build-rpm
install -D -m 644 %{buildroot}%{driver_file} %{buildroot}%{our_driver_file}
rm %{buildroot}%{driver_file}
# rdma-core-devel has no static libibverbs to go with it.
rm -f %{buildroot}%{private_libdir}/libmana.a
# A program that links libmana.so.1, as DPDK does, gives the device to that library.
mkdir -p %{buildroot}%{_sysconfdir}/ld.so.conf.d %{buildroot}%{state_dir}
echo %{private_libdir} >%{buildroot}%{_sysconfdir}/ld.so.conf.d/libmana.conf
for page in man7/manadv.7 man3/manadv_alloc_pd.3 man3/manadv_init_obj.3 \
  man3/manadv_set_context_attr.3; do
  mv %{buildroot}%{_mandir}/$page %{buildroot}%{_mandir}/${page}mana
done

%triggerin -- libibverbs
# This runs when either package is installed, upgraded or reinstalled.
%{take_driver_file}

%triggerpostun -- libibverbs
# An upgrade to a libibverbs without MANA takes the file away only after the trigger above.
%{take_driver_file}

%preun
if [ "$1" = 0 ]; then
  if [ "$(cat %{driver_file} 2>/dev/null)" = "$(cat %{our_driver_file})" ]; then
    rm -f %{driver_file}
    [ ! -e %{saved_driver_file} ] || cp -p %{saved_driver_file} %{driver_file}
  fi
  rm -f %{saved_driver_file}
fi

%post -p /sbin/ldconfig

%postun -p /sbin/ldconfig

%files
%license LICENSE LICENSE.GPL-2.0
%config %{_sysconfdir}/ld.so.conf.d/libmana.conf
%{_bindir}/mana-check
%dir %{private_libdir}
%{private_libdir}/libmana.so.1*
%{private_libdir}/libibverbs/
%{_datadir}/libmana/
%dir %{state_dir}
%{_mandir}/man1/mana-check.1*

%files devel
%{_includedir}/libmana/
%{private_libdir}/libmana.so
%{private_libdir}/pkgconfig/
%{_mandir}/man3/manadv_*
%{_mandir}/man7/manadv.*

%if %{with simulator}
%files -n mana-sim
%{_bindir}/mana-sim
%{private_libdir}/mana-sim/
%{_mandir}/man1/mana-sim.1*
%endif

%changelog
* Fri Dec 25 2026 The libmana contributors <libmana@example.org> - 0.1.0-1
- First release.
