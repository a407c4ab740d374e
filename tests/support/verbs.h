// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// RAII fixtures over the public verbs. Set-up that fails throws; the calls that a test is likely
// to be examining (try_post, try_modify) return their errno.
//
//   Device device;
//   Pd pd = make_pd(device);
//   Cq cq(device, 64);
//   Qp a(device, pd.get(), cq, cq), b(device, pd.get(), cq, cq);
//   connect(a, b);
//   Buffer from(pd.get(), 100), to(pd.get(), 100);
//   from.fill(1);
//   a.post(wr::write(7, {from.sge()}, to.remote()));
//   ibv_wc wc = cq.wait();
#pragma once

#include "tests/support/buffer.h"
#include "tests/support/cq.h"
#include "tests/support/device.h"
#include "tests/support/domains.h"
#include "tests/support/extended.h"
#include "tests/support/handles.h"
#include "tests/support/print.h"
#include "tests/support/qp.h"
#include "tests/support/random.h"
#include "tests/support/requests.h"
#include "tests/support/srq.h"
