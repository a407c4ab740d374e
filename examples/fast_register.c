// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Fast registration as an NVMe over Fabrics host uses it, with host and target in one process.
//
// For each I/O the host registers scattered pages under a fresh key and sends that key. The target
// READs or WRITEs the pages, and its reply invalidates the key. None of it is a system call.
//
//   cc fast_register.c -lmana -libverbs -o fast_register
//   mana-sim run --profile proposed -- ./fast_register [DEVICE]
//
// Exits with 0 if the data is right and the old key is dead, and 77 without fast registration.

#include <errno.h>
#include <infiniband/manadv.h>
#include <stdbool.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { PORT = 1, GID_INDEX = 0, DEPTH = 8, EXIT_UNAVAILABLE = 77 };
enum { PAGE_BYTES = 4096, POOL_PAGES = 16, IO_PAGES = 3, IO_BYTES = IO_PAGES * PAGE_BYTES };

struct command {
  enum { STORE, LOAD } operation;
  uint32_t rkey;
  uint64_t iova;
  uint32_t length;
};

// Registered once, with no remote rights: a peer reaches only what an FMR exposes.
struct memory {
  _Alignas(PAGE_BYTES) uint8_t pages[POOL_PAGES][PAGE_BYTES];
  struct command command;
};

struct side {
  struct ibv_pd* pd;
  struct ibv_cq* send_cq;
  struct ibv_cq* recv_cq;
  struct ibv_qp* qp;
  struct ibv_mr* mr;
  struct memory memory;
};

static void require(bool condition, const char* what, const char* problem) {
  if (condition) return;
  fprintf(stderr, "fast_register: %s: %s\n", what, problem);
  exit(EXIT_FAILURE);
}

static void check(int error, const char* what) {
  require(!error, what, strerror(error));
}

static void* checked(void* created, const char* what) {
  require(created, what, strerror(errno));
  return created;
}

static struct ibv_wc next_completion(struct ibv_cq* cq) {
  struct ibv_wc wc;
  int count = 0;
  while (count == 0) count = ibv_poll_cq(cq, 1, &wc);
  require(count == 1, "ibv_poll_cq", "the CQ is broken");
  return wc;
}

static struct ibv_wc next_success(struct ibv_cq* cq, const char* what) {
  const struct ibv_wc wc = next_completion(cq);
  require(wc.status == IBV_WC_SUCCESS, what, ibv_wc_status_str(wc.status));
  return wc;
}

static struct ibv_sge command_sge(const struct side* side) {
  return (struct ibv_sge){(uintptr_t)&side->memory.command, sizeof(struct command), side->mr->lkey};
}

static void post_send(struct side* side, struct ibv_send_wr* wr) {
  struct ibv_send_wr* bad = NULL;
  check(ibv_post_send(side->qp, wr, &bad), "ibv_post_send");
}

static void post_receive(struct side* side) {
  struct ibv_sge sge = command_sge(side);
  struct ibv_recv_wr wr = {.sg_list = &sge, .num_sge = 1};
  struct ibv_recv_wr* bad = NULL;
  check(ibv_post_recv(side->qp, &wr, &bad), "ibv_post_recv");
}

// The host.

// Registers the pages and sends their key, in one post.
static void start_io(struct side* host, struct manadv_fmr* fmr, int operation, const int* pages) {
  struct manadv_fmr_range ranges[IO_PAGES];
  for (int i = 0; i < IO_PAGES; ++i)
    ranges[i] = (struct manadv_fmr_range){host->mr, host->memory.pages[pages[i]], PAGE_BYTES};
  const unsigned access = operation == STORE ? IBV_ACCESS_REMOTE_READ
                                             : IBV_ACCESS_LOCAL_WRITE | IBV_ACCESS_REMOTE_WRITE;
  check(manadv_map_fmr(fmr, ranges, IO_PAGES, 0, access), "manadv_map_fmr");

  host->memory.command = (struct command){operation, fmr->rkey, fmr->iova, fmr->length};
  struct ibv_sge sge = command_sge(host);
  struct ibv_send_wr send = {
      .sg_list = &sge, .num_sge = 1, .opcode = IBV_WR_SEND, .send_flags = IBV_SEND_SIGNALED};
  struct ibv_send_wr registration = {.next = &send};
  manadv_set_reg_fmr_wr(&registration, fmr);

  post_receive(host);
  post_send(host, &registration);
}

// Afterwards the pages are the host's alone, and the FMR can be mapped again.
static void finish_io(struct side* host, struct manadv_fmr* fmr) {
  next_success(host->send_cq, "the command");  // and with it the unsignaled registration
  const struct ibv_wc reply = next_success(host->recv_cq, "the reply");
  if ((reply.wc_flags & IBV_WC_WITH_INV) && reply.invalidated_rkey == fmr->rkey) return;

  // A target need not invalidate.
  struct ibv_send_wr invalidation = {
      .opcode = IBV_WR_LOCAL_INV, .send_flags = IBV_SEND_SIGNALED, .invalidate_rkey = fmr->rkey};
  post_send(host, &invalidation);
  next_success(host->send_cq, "the invalidation");
}

// The target. It needs only standard verbs, and its first pages are its disk.

static enum ibv_wc_status transfer(struct side* target, const struct command* command) {
  require(command->length <= IO_BYTES, "the command", "it is longer than the disk");
  struct ibv_sge disk = {(uintptr_t)target->memory.pages, command->length, target->mr->lkey};
  struct ibv_send_wr wr = {
      .sg_list = &disk,
      .num_sge = 1,
      .opcode = command->operation == STORE ? IBV_WR_RDMA_READ : IBV_WR_RDMA_WRITE,
      .send_flags = IBV_SEND_SIGNALED,
      .wr.rdma = {command->iova, command->rkey}};
  post_send(target, &wr);
  return next_completion(target->send_cq).status;
}

static void serve_io(struct side* target) {
  next_success(target->recv_cq, "receiving the command");
  const struct command command = target->memory.command;
  post_receive(target);

  const enum ibv_wc_status status = transfer(target, &command);
  require(status == IBV_WC_SUCCESS, "the transfer", ibv_wc_status_str(status));
  struct ibv_send_wr reply = {.opcode = IBV_WR_SEND_WITH_INV,
                              .send_flags = IBV_SEND_SIGNALED,
                              .invalidate_rkey = command.rkey};
  post_send(target, &reply);
  next_success(target->send_cq, "sending the reply");
}

// Setting up, as for any RC connection.

// udev may have renamed the devices, and the first may be the adapter's Ethernet half.
static bool is_mana_rdma(struct ibv_context* context) {
  enum { MICROSOFT = 0x1414 };
  struct ibv_device_attr attr;
  // The oldest kernels report no vendor.
  return ibv_query_device(context, &attr) == 0 && attr.max_qp_rd_atom > 0 &&
         (attr.vendor_id == MICROSOFT || attr.vendor_id == 0);
}

// Without a name, the first MANA device that has RDMA.
static struct ibv_context* open_device(const char* name) {
  struct ibv_device** list = ibv_get_device_list(NULL);
  struct ibv_context* context = NULL;
  for (int i = 0; list && list[i]; ++i) {
    if (name && strcmp(ibv_get_device_name(list[i]), name) != 0) continue;
    context = checked(ibv_open_device(list[i]), "ibv_open_device");
    if (name || is_mana_rdma(context)) break;
    ibv_close_device(context);
    context = NULL;
  }
  if (list) ibv_free_device_list(list);
  return context;
}

static void open_side(struct side* side, struct ibv_pd* pd) {
  side->pd = pd;
  side->mr = checked(ibv_reg_mr(pd, &side->memory, sizeof side->memory, IBV_ACCESS_LOCAL_WRITE),
                     "ibv_reg_mr");
  side->send_cq = checked(ibv_create_cq(pd->context, DEPTH, NULL, NULL, 0), "ibv_create_cq");
  side->recv_cq = checked(ibv_create_cq(pd->context, DEPTH, NULL, NULL, 0), "ibv_create_cq");
  struct ibv_qp_init_attr attr = {
      .send_cq = side->send_cq,
      .recv_cq = side->recv_cq,
      .cap = {.max_send_wr = DEPTH, .max_recv_wr = DEPTH, .max_send_sge = 1, .max_recv_sge = 1},
      .qp_type = IBV_QPT_RC};
  side->qp = checked(ibv_create_qp(pd, &attr), "ibv_create_qp");
}

static void close_side(struct side* side) {
  check(ibv_destroy_qp(side->qp), "ibv_destroy_qp");
  check(ibv_destroy_cq(side->recv_cq), "ibv_destroy_cq");
  check(ibv_destroy_cq(side->send_cq), "ibv_destroy_cq");
  check(ibv_dereg_mr(side->mr), "ibv_dereg_mr");
  check(ibv_dealloc_pd(side->pd), "ibv_dealloc_pd");
}

static void connect_qp(struct ibv_qp* qp, const struct ibv_qp* peer) {
  struct ibv_qp_attr attr = {.path_mtu = IBV_MTU_1024,
                             .dest_qp_num = peer->qp_num,
                             .qp_access_flags = IBV_ACCESS_REMOTE_READ | IBV_ACCESS_REMOTE_WRITE,
                             .ah_attr = {.grh = {.sgid_index = GID_INDEX, .hop_limit = 64},
                                         .is_global = 1,
                                         .port_num = PORT},
                             .max_rd_atomic = 1,
                             .max_dest_rd_atomic = 1,
                             .min_rnr_timer = 12,
                             .port_num = PORT,
                             .timeout = 14,
                             .retry_cnt = 7,
                             .rnr_retry = 7};
  require(ibv_query_gid(qp->context, PORT, GID_INDEX, &attr.ah_attr.grh.dgid) == 0, "ibv_query_gid",
          "the port has no address");

  attr.qp_state = IBV_QPS_INIT;
  check(ibv_modify_qp(qp, &attr,
                      IBV_QP_STATE | IBV_QP_PKEY_INDEX | IBV_QP_PORT | IBV_QP_ACCESS_FLAGS),
        "moving to INIT");
  attr.qp_state = IBV_QPS_RTR;
  check(ibv_modify_qp(qp, &attr,
                      IBV_QP_STATE | IBV_QP_AV | IBV_QP_PATH_MTU | IBV_QP_DEST_QPN | IBV_QP_RQ_PSN |
                          IBV_QP_MAX_DEST_RD_ATOMIC | IBV_QP_MIN_RNR_TIMER),
        "moving to RTR");
  attr.qp_state = IBV_QPS_RTS;
  check(ibv_modify_qp(qp, &attr,
                      IBV_QP_STATE | IBV_QP_SQ_PSN | IBV_QP_TIMEOUT | IBV_QP_RETRY_CNT |
                          IBV_QP_RNR_RETRY | IBV_QP_MAX_QP_RD_ATOMIC),
        "moving to RTS");
}

// The demonstration.

static void run_io(struct side* host, struct side* target, struct manadv_fmr* fmr, int operation,
                   const int* pages) {
  start_io(host, fmr, operation, pages);
  serve_io(target);
  finish_io(host, fmr);
  printf("%s %u bytes in pages %d, %d and %d under key %#x\n",
         operation == STORE ? "stored" : "loaded", fmr->length, pages[0], pages[1], pages[2],
         fmr->rkey);
}

static void store_and_load(struct side* host, struct side* target, struct manadv_fmr* fmr) {
  static const int from[IO_PAGES] = {9, 2, 14};
  static const int to[IO_PAGES] = {5, 12, 0};
  for (int i = 0; i < IO_BYTES; ++i)
    host->memory.pages[from[i / PAGE_BYTES]][i % PAGE_BYTES] = 1 + i % 251;

  run_io(host, target, fmr, STORE, from);
  run_io(host, target, fmr, LOAD, to);
  for (int i = 0; i < IO_PAGES; ++i) {
    require(memcmp(host->memory.pages[from[i]], host->memory.pages[to[i]], PAGE_BYTES) == 0,
            "the data", "what was loaded is not what was stored");
  }
  puts("the data is right");
}

// A target that keeps a key gains nothing by it, and loses the connection.
static void replay_last_command(struct side* target) {
  const enum ibv_wc_status status = transfer(target, &target->memory.command);
  require(status == IBV_WC_REM_ACCESS_ERR, "using the old key", ibv_wc_status_str(status));
  printf("the old key is dead: %s\n", ibv_wc_status_str(status));
}

static int unavailable(const char* device, const char* reason) {
  fprintf(stderr, "fast_register: no fast registration on %s: %s\n", device, reason);
  return EXIT_UNAVAILABLE;
}

int main(int argc, char** argv) {
  require(argc == 1 || (argc == 2 && argv[1][0] != '-'), "usage", "fast_register [DEVICE]");
  const char* name = argv[1];
  struct ibv_context* context = open_device(name);
  if (!context) return unavailable(name ? name : "MANA", "there is no such device");
  const int error = manadv_query_fmr(context, NULL);
  if (error) {
    const int status = unavailable(
        ibv_get_device_name(context->device),
        error == EPERM ? "it needs CAP_SYS_RAWIO" : "the kernel lacks the proposed interface");
    ibv_close_device(context);
    return status;
  }

  static struct side host;
  static struct side target;
  open_side(&host, checked(manadv_alloc_fmr_pd(context), "manadv_alloc_fmr_pd"));
  open_side(&target, checked(ibv_alloc_pd(context), "ibv_alloc_pd"));
  connect_qp(host.qp, target.qp);
  connect_qp(target.qp, host.qp);
  post_receive(&target);
  struct manadv_fmr* fmr = checked(manadv_alloc_fmr(host.pd, IO_PAGES), "manadv_alloc_fmr");

  store_and_load(&host, &target, fmr);
  replay_last_command(&target);

  check(manadv_free_fmr(fmr), "manadv_free_fmr");
  close_side(&target);
  close_side(&host);
  ibv_close_device(context);
  return EXIT_SUCCESS;
}
