// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// Usage: all_to_all [--wait] collective|put|get|accumulate BLOCK_BYTES...
//
// An MPI job in which every rank gives every other a block of its own, once for each size, and
// checks each byte that it gets. The word says which of MPI's operations moves them. With --wait,
// the job keeps its connections until its input ends, so that their counters can be read.
#include <limits.h>
#include <mpi.h>
#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Each buffer holds one block for each rank.
struct Exchange {
  int rank;
  int ranks;
  int block_bytes;
  uint8_t* sent;
  uint8_t* received;
};

static MPI_Aint block_at(const struct Exchange* exchange, int rank) {
  return (MPI_Aint)rank * exchange->block_bytes;
}

static MPI_Win expose(const struct Exchange* exchange, uint8_t* buffer) {
  MPI_Win window = MPI_WIN_NULL;
  MPI_Win_create(buffer, block_at(exchange, exchange->ranks), 1, MPI_INFO_NULL, MPI_COMM_WORLD,
                 &window);
  return window;
}

static void by_collective(const struct Exchange* exchange) {
  MPI_Alltoall(exchange->sent, exchange->block_bytes, MPI_BYTE, exchange->received,
               exchange->block_bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static void by_put(const struct Exchange* exchange) {
  const int bytes = exchange->block_bytes;
  MPI_Win window = expose(exchange, exchange->received);
  MPI_Win_fence(0, window);
  for (int peer = 0; peer < exchange->ranks; ++peer) {
    MPI_Put(exchange->sent + block_at(exchange, peer), bytes, MPI_BYTE, peer,
            block_at(exchange, exchange->rank), bytes, MPI_BYTE, window);
  }
  MPI_Win_fence(0, window);
  MPI_Win_free(&window);
}

static void by_get(const struct Exchange* exchange) {
  const int bytes = exchange->block_bytes;
  MPI_Win window = expose(exchange, exchange->sent);
  MPI_Win_lock_all(0, window);
  for (int peer = 0; peer < exchange->ranks; ++peer) {
    MPI_Get(exchange->received + block_at(exchange, peer), bytes, MPI_BYTE, peer,
            block_at(exchange, exchange->rank), bytes, MPI_BYTE, window);
  }
  MPI_Win_unlock_all(window);
  MPI_Win_free(&window);
}

// The adapter has no atomics, so MPI must do both the locks and the sums in software.
static void by_accumulate(const struct Exchange* exchange) {
  const int bytes = exchange->block_bytes;
  MPI_Win window = expose(exchange, exchange->received);
  for (int peer = 0; peer < exchange->ranks; ++peer) {
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, peer, 0, window);
    MPI_Accumulate(exchange->sent + block_at(exchange, peer), bytes, MPI_UINT8_T, peer,
                   block_at(exchange, exchange->rank), bytes, MPI_UINT8_T, MPI_SUM, window);
    MPI_Win_unlock(peer, window);
  }
  MPI_Win_free(&window);
}

typedef void Method(const struct Exchange*);

static Method* method_named(const char* name) {
  if (!strcmp(name, "collective")) return by_collective;
  if (!strcmp(name, "put")) return by_put;
  if (!strcmp(name, "get")) return by_get;
  if (!strcmp(name, "accumulate")) return by_accumulate;
  return NULL;
}

// No byte is 0, which is what a buffer holds where nothing has arrived.
static uint8_t byte_of(int sender, int receiver, int index) {
  const uint32_t odd_multiplier = 0x9e3779b1;
  return ((uint32_t)index + (uint32_t)(sender << 16 | receiver << 8)) * odd_multiplier >> 24 | 1;
}

// Returns the number of bytes that arrived wrong.
static long count_wrong(Method* method, struct Exchange exchange) {
  exchange.sent = calloc(2, block_at(&exchange, exchange.ranks));
  if (!exchange.sent) {
    perror("all_to_all");
    exit(EXIT_FAILURE);
  }
  exchange.received = exchange.sent + block_at(&exchange, exchange.ranks);
  for (int peer = 0; peer < exchange.ranks; ++peer) {
    uint8_t* block = exchange.sent + block_at(&exchange, peer);
    for (int index = 0; index < exchange.block_bytes; ++index) {
      block[index] = byte_of(exchange.rank, peer, index);
    }
  }

  method(&exchange);

  long wrong = 0;
  for (int peer = 0; peer < exchange.ranks; ++peer) {
    const uint8_t* block = exchange.received + block_at(&exchange, peer);
    for (int index = 0; index < exchange.block_bytes; ++index) {
      wrong += block[index] != byte_of(peer, exchange.rank, index);
    }
  }
  free(exchange.sent);
  return wrong;
}

static _Noreturn void exit_with_usage(void) {
  (void)fputs("Usage: all_to_all [--wait] collective|put|get|accumulate BLOCK_BYTES...\n", stderr);
  exit(2);
}

static int size_from(const char* text) {
  char* end = NULL;
  const long bytes = strtol(text, &end, 10);
  if (*end || bytes < 1 || bytes > INT_MAX) exit_with_usage();
  return (int)bytes;
}

// MPI's default error handler ends the job, so no call's result needs a check.
int main(int argc, char** argv) {
  const bool waits = argc > 1 && !strcmp(argv[1], "--wait");
  const int first_size = waits ? 3 : 2;
  Method* method = argc > first_size ? method_named(argv[first_size - 1]) : NULL;
  if (!method) exit_with_usage();
  struct Exchange exchange = {0};
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &exchange.rank);
  MPI_Comm_size(MPI_COMM_WORLD, &exchange.ranks);

  long wrong = 0;
  long bytes_between_ranks = 0;
  for (int argument = first_size; argument < argc; ++argument) {
    exchange.block_bytes = size_from(argv[argument]);
    wrong += count_wrong(method, exchange);
    bytes_between_ranks += (long)exchange.block_bytes * exchange.ranks * (exchange.ranks - 1);
  }
  long all_wrong = 0;
  MPI_Allreduce(&wrong, &all_wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (exchange.rank == 0) {
    printf("%d ranks exchanged %ld bytes, of which %ld were wrong\n", exchange.ranks,
           bytes_between_ranks, all_wrong);
  }
  if (waits && exchange.rank == 0) {
    puts("waiting");
    (void)fflush(stdout);
    (void)getchar();
  }
  MPI_Barrier(MPI_COMM_WORLD);
  MPI_Finalize();
  return all_wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
