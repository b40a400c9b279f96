/* Each rank gives MPI the wrong memory that the first argument names. With a second argument it does
 * the nearest thing that is right. A comment marks the line that the finding must name. */
#include <mpi.h>
#include <stddef.h>
#include <stdlib.h>
#include <string.h>

#define WORLD MPI_COMM_WORLD
#define CASE __attribute__((noinline)) static void

struct particle { int id; double mass; float place[3]; };
struct field { int size; double *values; };

static int rank, wrong, table[6];
double *shared_pointer;
static MPI_Win window;
static MPI_Request request;

CASE stack_count(void) {
  int values[5] = {0};
  MPI_Bcast(values, 5 + wrong, MPI_INT, 0, WORLD); /* stack_count */
}

CASE broadcast(void *data, int count) {
  MPI_Bcast(data, count, MPI_INT, 0, WORLD); /* outer_frame */
  __asm__ volatile("");
}

CASE outer_frame(void) {
  int values[3] = {0};
  broadcast(values + 1, 2 + wrong);
}

CASE sized_later(void) {
  long values[2 + rank];
  memset(values, 0, sizeof values);
  MPI_Bcast(values, 2 + rank * wrong * 2, MPI_LONG, 0, WORLD); /* sized_later */
}

CASE far_count(void) {
  int values[4] = {0};
  MPI_Bcast(values, 4 + 10000000 * wrong, MPI_INT, 0, WORLD); /* far_count */
}

CASE static_count(void) {
  MPI_Allgather(&rank, 1, MPI_INT, table + 4 + wrong, 1, MPI_INT, WORLD); /* static_count */
}

CASE heap_count(void) {
  char *text = realloc(calloc(100, 1), 9);
  if (rank == 0) MPI_Send(text, 1, MPI_CHAR, 1, 0, WORLD);
  if (rank == 1) MPI_Recv(text, 9 + wrong, MPI_CHAR, 0, 0, WORLD, MPI_STATUS_IGNORE); /* heap_count */
  free(text);
}

CASE stride(void) {
  double matrix[4][3] = {{0}};
  MPI_Datatype column;
  MPI_Type_vector(4, 1, 3 + wrong, MPI_DOUBLE, &column);
  MPI_Type_commit(&column);
  MPI_Bcast(matrix, 1, column, 0, WORLD); /* stride */
  MPI_Type_free(&column);
}

CASE displacement(void) {
  int counts[] = {1, 1}, starts[] = {0, 5 + wrong};
  MPI_Allgatherv(&rank, 1, MPI_INT, table, counts, starts, MPI_INT, WORLD); /* displacement */
}

CASE packing(void) {
  char packed[8];
  int position = 0;
  MPI_Pack(table, 2 + wrong, MPI_INT, packed, 100, &position, WORLD); /* packing */
}

CASE stack_type(void) {
  float sum = 1;
  MPI_Allreduce(MPI_IN_PLACE, &sum, 1, wrong ? MPI_INT : MPI_FLOAT, MPI_SUM, WORLD); /* stack_type */
}

CASE sign(void) {
  MPI_Bcast(table, 6, wrong ? MPI_UNSIGNED : MPI_INT32_T, 0, WORLD); /* sign */
}

CASE member(void) {
  struct particle two[2] = {{0}};
  MPI_Aint places[] = {0, offsetof(struct particle, mass), offsetof(struct particle, place)};
  MPI_Datatype type, kinds[] = {MPI_INT, MPI_DOUBLE, wrong ? MPI_INT : MPI_FLOAT};
  MPI_Type_create_struct(3, (int[]){1, 1, 3}, places, kinds, &type);
  MPI_Type_commit(&type);
  MPI_Bcast(two, 2, type, 0, WORLD); /* member */
  MPI_Type_free(&type);
}

CASE padding(void) {
  struct { char letter; double weight; } pair = {0};
  MPI_Datatype type, kinds[] = {MPI_CHAR, MPI_DOUBLE};
  MPI_Type_create_struct(2, (int[]){1, 1}, (MPI_Aint[]){0, wrong ? 1 : 8}, kinds, &type);
  MPI_Type_commit(&type);
  MPI_Bcast(&pair, 1, type, 0, WORLD); /* padding */
  MPI_Type_free(&type);
}

CASE unset(void) {
  MPI_Bcast(wrong ? (void *)0x5000 : table, 1, MPI_INT, 0, WORLD); /* unset */
}

CASE heap_type(void) {
  double *values = calloc(4, sizeof *values);
  MPI_Bcast(values, 4, wrong ? MPI_FLOAT : MPI_DOUBLE, 0, WORLD); /* heap_type */
  free(values);
}

CASE varied_type(void) {
  long *sent = calloc(2, 8);
  double *got = calloc(2, 8), *same = calloc(2, 8);
  int ones[] = {1, 1}, at[] = {0, 1};
  if (wrong) MPI_Alltoallv(sent, ones, at, MPI_DOUBLE, got, ones, at, MPI_DOUBLE, WORLD); /* varied_type */
  else MPI_Alltoallv(same, ones, at, MPI_DOUBLE, got, ones, at, MPI_DOUBLE, WORLD), MPI_Barrier(WORLD);
  free(sent), free(got), free(same);
}

CASE static_pointer(void) {
  shared_pointer = calloc(4, sizeof(double));
  MPI_Bcast(shared_pointer, 4, wrong ? MPI_LONG : MPI_DOUBLE, 0, WORLD); /* static_pointer */
}

CASE member_pointer(void) {
  struct field *volatile field = malloc(sizeof *field);
  field->size = 4, field->values = calloc(4, sizeof(double));
  MPI_Bcast(field->values, field->size, wrong ? MPI_INT : MPI_DOUBLE, 0, WORLD); /* member_pointer */
}

CASE after_free(void) {
  int *volatile values = calloc(4, sizeof(int));
  if (wrong) free(values);
  MPI_Bcast(values, 4, MPI_INT, 0, WORLD); /* after_free */
}

CASE in_flight(void) {
  int *values = calloc(4, sizeof(int));
  MPI_Isend(values, 4, MPI_INT, 1 - rank, 0, WORLD, &request); /* in_flight */
  MPI_Recv(table, 4, MPI_INT, 1 - rank, 0, WORLD, MPI_STATUS_IGNORE);
  if (wrong) free(values);
  MPI_Wait(&request, MPI_STATUS_IGNORE);
}

CASE window_size(void) {
  int cells[4];
  MPI_Win_create(cells, sizeof cells + wrong, 1, MPI_INFO_NULL, WORLD, &window); /* window_size */
  MPI_Win_free(&window);
}

/* The new block has the address of the old one. */
CASE window_freed(void) {
  int *volatile cells = malloc(40);
  MPI_Win_create(cells, 40, 1, MPI_INFO_NULL, WORLD, &window); /* window_freed */
  if (wrong) free(cells), cells = malloc(40);
  MPI_Win_free(&window);
}

/* With "late" for its second argument, it frees the memory after the last access. */
CASE window_accessed(int is_late) {
  int *cells = calloc(16, sizeof(int));
  MPI_Win_create(cells, 64, sizeof(int), MPI_INFO_NULL, WORLD, &window); /* window_accessed */
  MPI_Win_fence(0, window);
  if (wrong) free(cells);
  MPI_Get(table, 1, MPI_INT, 1 - rank, 8, 1, MPI_INT, window);
  MPI_Win_fence(0, window);
  if (is_late) free(cells);
  MPI_Barrier(WORLD);
  MPI_Win_free(&window);
}

CASE make_window(void) {
  int cells[4];
  MPI_Win_create(cells, sizeof cells, 1, MPI_INFO_NULL, WORLD, &window); /* window_returned */
  if (!wrong) MPI_Win_free(&window);
}

CASE window_returned(void) {
  make_window();
  if (wrong) MPI_Win_free(&window);
}

CASE window_scope(void) {
  {
    int cells[4];
    MPI_Win_create(cells, sizeof cells, 1, MPI_INFO_NULL, WORLD, &window); /* window_scope */
    if (!wrong) MPI_Win_free(&window);
  }
  if (wrong) MPI_Win_free(&window);
}

/* A lock may follow a fence that ends an epoch, or that asserts it opens none. */
CASE lock_in_fences(void) {
  MPI_Win_create(table, sizeof table, sizeof(int), MPI_INFO_NULL, WORLD, &window);
  MPI_Win_fence(wrong ? 0 : MPI_MODE_NOSUCCEED, window);
  for (int turn = 0; turn < 2; turn++) {
    MPI_Barrier(WORLD);
    MPI_Win_lock(MPI_LOCK_EXCLUSIVE, 0, 0, window);
    MPI_Put(&rank, 1, MPI_INT, 0, rank, 1, MPI_INT, window); /* lock_in_fences */
    MPI_Win_unlock(0, window);
    MPI_Win_fence(0, window);
    if (rank == 0) MPI_Put(&rank, 1, MPI_INT, 1, 0, 1, MPI_INT, window);
    MPI_Win_fence(0, window);
  }
  MPI_Win_free(&window);
}

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(WORLD, &rank);
  wrong = argc == 2;
#define RUN(name) if (!strcmp(argv[1], #name)) name();
  RUN(stack_count) RUN(outer_frame) RUN(sized_later) RUN(far_count) RUN(static_count) RUN(heap_count)
  RUN(stride) RUN(displacement) RUN(packing) RUN(stack_type) RUN(sign) RUN(member) RUN(heap_type)
  RUN(static_pointer) RUN(member_pointer) RUN(after_free) RUN(in_flight) RUN(window_size)
  RUN(window_freed) RUN(window_returned) RUN(window_scope) RUN(lock_in_fences) RUN(padding) RUN(unset) RUN(varied_type)
  if (!strcmp(argv[1], "window_accessed")) window_accessed(!wrong && !strcmp(argv[2], "late"));
  return MPI_Finalize();
}
