/* Buffers that are right, although they do not look so. It runs on two ranks. */
#define _GNU_SOURCE
#include <alloca.h>
#include <complex.h>
#include <malloc.h>
#include <mpi.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <ucontext.h>

#define WORLD MPI_COMM_WORLD
#define CASE __attribute__((noinline)) static void
#define SHARE(data, count, type) MPI_Bcast(data, count, type, 0, WORLD)

static int rank;
static MPI_Win window;

static void share_once(void *data, MPI_Datatype type) {
  MPI_Type_commit(&type);
  SHARE(data, 1, type);
  MPI_Type_free(&type);
}

/* An optimiser gives all these one place, and may merge their calls. */
CASE reused_places(void) {
  short later[2];
  if (rank >= 0) MPI_Bcast((double[40]){1}, 40, MPI_DOUBLE, 0, WORLD);
  if (rank == 0) {
    int few[10] = {0};
    MPI_Send(few, 10, MPI_INT, 1, 0, WORLD);
  } else {
    double many[50] = {0};
    MPI_Send(many, 50, MPI_DOUBLE, 0, 0, WORLD);
  }
  void *any = alloca(400);
  MPI_Recv(any, 50, rank ? MPI_INT : MPI_DOUBLE, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
  later[0] = later[1] = 0;
  MPI_Bcast(later, 2, MPI_SHORT, 0, WORLD);
}

CASE joined_variables(void) {
  double a = 0, *rows[2] = {calloc(3, 8), calloc(3, 8)};
  int n = 0, got[2][2], own[2] = {0}, other[2] = {0};
  MPI_Aint at[3];
  MPI_Datatype type, kinds[] = {MPI_DOUBLE, MPI_INT, MPI_DOUBLE}, ints[] = {MPI_INT, MPI_INT};
  MPI_Get_address(&a, at), MPI_Get_address(&n, at + 1), MPI_Get_address(rows[0], at + 2);
  MPI_Type_create_struct(3, (int[]){1, 1, 3}, at, kinds, &type);
  share_once(MPI_BOTTOM, type);
  MPI_Type_create_struct(3, (int[]){1, 1, 3}, (MPI_Aint[]){0, at[1] - at[0], at[2] - at[0]}, kinds, &type);
  share_once(&a, type);
  MPI_Type_create_hvector(2, 3, (char *)rows[1] - (char *)rows[0], MPI_DOUBLE, &type);
  share_once(rows[0], type);
  int apart[] = {0, (char *)other - (char *)own}, twos[] = {2, 2};
  MPI_Alltoallw(own, twos, apart, ints, got, twos, (int[]){0, 8}, ints, WORLD);
}

CASE other_names(void) {
  struct { double value; int index; } best = {rank, rank};
  struct { double re, im; } pair = {0};
  struct { unsigned low : 4, high : 28; } bits = {0};
  union { double real; int whole[2]; } either = {0};
  enum { RED } colour = RED;
  double complex number = 0;
  long long wide = 0;
  size_t size = 0;
  void *pointer = NULL;
  char raw[16] __attribute__((aligned(8))) = "";
  MPI_Allreduce(MPI_IN_PLACE, &best, 1, MPI_DOUBLE_INT, MPI_MAXLOC, WORLD);
  SHARE(&best, sizeof best, MPI_CHAR), SHARE(&pair, 3, MPI_BYTE), SHARE(&pair, 1, MPI_C_DOUBLE_COMPLEX);
  SHARE(&bits, 1, MPI_INT), SHARE(&either, 2, MPI_INT), SHARE(&colour, 1, MPI_INT);
  SHARE(&number, 2, MPI_DOUBLE), SHARE(&wide, 1, MPI_LONG), SHARE(&size, 1, MPI_AINT);
  SHARE(&pointer, 1, MPI_UNSIGNED_LONG), SHARE(raw, 2, MPI_DOUBLE);
  MPI_Send(&wide + 9, 100, MPI_FLOAT, MPI_PROC_NULL, 0, WORLD);
  SHARE(&wide + 1, 0, MPI_FLOAT);
}

CASE heap(void) {
  struct message { int count; double values[]; } *message = calloc(1, sizeof *message + 16);
  double *stale = malloc(64), *work = calloc(8, 8);
  free(stale);
  void *volatile fresh = calloc(64, 1);
  message->count = 2;
  SHARE(fresh, 16, MPI_INT);
  SHARE((int *)work, 16, MPI_INT);
  SHARE(message->values, message->count, MPI_DOUBLE);
  char *line = calloc(2, 1), *spare = calloc(1, 1);
  size_t room = 2;
  FILE *text = fmemopen("0123456789", 10, "r");
  SHARE(line, getline(&line, &room, text), MPI_CHAR);
  SHARE(spare, malloc_usable_size(spare), MPI_CHAR);
  fclose(text);
}

/* The blocks for the missing neighbours at the ends of a line are never used. */
CASE edges(void) {
  MPI_Comm line;
  int *out = calloc(1, sizeof(int)), *in = calloc(1, sizeof(int));
  int ones[] = {1, 1}, starts[] = {rank - 1, rank};
  MPI_Cart_create(WORLD, 1, (int[]){2}, (int[]){0}, 0, &line);
  MPI_Neighbor_alltoallv(out, ones, starts, MPI_INT, in, ones, starts, MPI_INT, line);
  MPI_Comm_free(&line);
}

static ucontext_t home, away;
static int *suspended;

static void coroutine(void) {
  SHARE(suspended, 4, MPI_INT);
  MPI_Win_fence(0, window);
}

/* Its frame lies below the coroutine's, and lives on. */
CASE resume(void) {
  int cells[4] = {0};
  suspended = cells;
  MPI_Win_create(cells, sizeof cells, 1, MPI_INFO_NULL, WORLD, &window);
  swapcontext(&home, &away);
  MPI_Win_free(&window);
}

CASE coroutines(void) {
  char stack[1 << 20];
  getcontext(&away);
  away.uc_stack = (stack_t){.ss_sp = stack, .ss_size = sizeof stack}, away.uc_link = &home;
  makecontext(&away, coroutine, 0);
  resume();
}

int main(void) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(WORLD, &rank);
  reused_places(), joined_variables(), other_names(), heap(), edges(), coroutines();
  return MPI_Finalize();
}
