// SPDX-License-Identifier: GPL-2.0 OR Linux-OpenIB
// An MPI job in which every rank sends every other a block of its own, and checks each word that
// it gets.
#include <mpi.h>
#include <stdint.h>
#include <stdio.h>
#include <stdlib.h>

// libfabric sends these inline, through its own buffers, in segments, and by RDMA READ.
static const int kBlockWords[] = {1, 1 << 10, 1 << 14, 1 << 18};

static uint32_t word_of(int sender, int receiver, int block_words, int index) {
  const uint32_t odd_multiplier = 0x9e3779b1;
  return (uint32_t)(block_words + index) * odd_multiplier + (uint32_t)(sender << 8 | receiver);
}

// Returns the number of words that arrived wrong.
static long exchange(int rank, int ranks, int block_words) {
  const size_t words = (size_t)ranks * block_words;
  uint32_t* sent = calloc(2 * words, sizeof(uint32_t));
  if (!sent) {
    perror("all_to_all");
    exit(EXIT_FAILURE);
  }
  uint32_t* received = sent + words;
  for (int peer = 0; peer < ranks; ++peer) {
    for (int index = 0; index < block_words; ++index) {
      sent[peer * block_words + index] = word_of(rank, peer, block_words, index);
    }
  }

  MPI_Alltoall(sent, block_words, MPI_UINT32_T, received, block_words, MPI_UINT32_T,
               MPI_COMM_WORLD);

  long wrong = 0;
  for (int peer = 0; peer < ranks; ++peer) {
    for (int index = 0; index < block_words; ++index) {
      wrong += received[peer * block_words + index] != word_of(peer, rank, block_words, index);
    }
  }
  free(sent);
  return wrong;
}

// MPI's default error handler ends the job, so no call's result needs a check.
int main(int argc, char** argv) {
  int rank = 0;
  int ranks = 0;
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  MPI_Comm_size(MPI_COMM_WORLD, &ranks);

  long wrong = 0;
  long bytes_between_ranks = 0;
  for (size_t size = 0; size < sizeof(kBlockWords) / sizeof(kBlockWords[0]); ++size) {
    wrong += exchange(rank, ranks, kBlockWords[size]);
    bytes_between_ranks += (long)sizeof(uint32_t) * kBlockWords[size] * ranks * (ranks - 1);
  }
  MPI_Allreduce(MPI_IN_PLACE, &wrong, 1, MPI_LONG, MPI_SUM, MPI_COMM_WORLD);
  if (rank == 0) {
    printf("%d ranks exchanged %ld bytes, with %ld wrong words\n", ranks, bytes_between_ranks,
           wrong);
  }
  MPI_Finalize();
  return wrong ? EXIT_FAILURE : EXIT_SUCCESS;
}
