/* Reductions, against the same arithmetic done here. */
#include <complex.h>
#include <stdbool.h>
#include <stdint.h>

#include "together.h"

/* `value` is rank r's operand, and `step` combines a with b. */
#define REDUCE(type, datatype, op, value, step) \
    do { \
        type a, b, own, all; \
        for (int r = 0; r < size; r++) { \
            b = value; \
            if (r == rank) own = b; \
            a = r ? step : b; \
        } \
        MPI_Allreduce(&own, &all, 1, datatype, op, MPI_COMM_WORLD); \
        EXPECT(all == a); \
    } while (0)

#define NUMBER(type, datatype) \
    REDUCE(type, datatype, MPI_SUM, 3 * r - 4, a + b); \
    REDUCE(type, datatype, MPI_PROD, r % 3 - 3, a * b); \
    REDUCE(type, datatype, MPI_MIN, 2 - r, a < b ? a : b); \
    REDUCE(type, datatype, MPI_MAX, 2 - r, a > b ? a : b)

#define LOGICAL(type, datatype) \
    REDUCE(type, datatype, MPI_LAND, 1 + r, a && b); \
    REDUCE(type, datatype, MPI_LOR, r == 1 ? 4 : 0, a || b); \
    REDUCE(type, datatype, MPI_LXOR, 1 + r, !a != !b)

#define INTEGER(type, datatype) \
    NUMBER(type, datatype); \
    LOGICAL(type, datatype); \
    REDUCE(type, datatype, MPI_BAND, ~(1 << r % 7), a & b); \
    REDUCE(type, datatype, MPI_BXOR, 5 * r + 1, a ^ b)

#define COMPLEX(type, datatype) \
    REDUCE(type, datatype, MPI_SUM, r + 2 * r * I, a + b); \
    REDUCE(type, datatype, MPI_PROD, 1 + r % 3 * I, a * b)

#define PAIR(type, datatype) \
    do { \
        struct { type value; int place; } own[2] = {{rank / 2, -rank}, {-rank, rank}}, all[2]; \
        MPI_Allreduce(own, all, 2, datatype, MPI_MINLOC, MPI_COMM_WORLD); \
        EXPECT(all[0].value == 0 && all[0].place == -(size > 1) && all[1].place == size - 1); \
        MPI_Allreduce(own, all, 2, datatype, MPI_MAXLOC, MPI_COMM_WORLD); \
        EXPECT(all[0].value == (size - 1) / 2 && all[0].place == 1 - size && all[1].place == 0); \
    } while (0)

/* Digits side by side, which do not commute. The gap is not part of the datatype. */
struct digits { uint64_t value, gap, scale; };
static MPI_Datatype digits_type;

static void join(void *in, void *inout, int *count, MPI_Datatype *datatype) {
    EXPECT(*datatype == digits_type);
    for (struct digits *a = in, *b = inout, *end = a + *count; a < end; a++, b++)
        b->value += a->value * b->scale, b->scale *= a->scale;
}

static void in_rank_order(int count) {
    struct digits *own = calloc(2 * count, sizeof *own), *all = own + count;
    uint64_t whole = 0, so_far = 0;
    for (int r = 0; r < size; r++) whole = 10 * whole + r + 1, so_far = r == rank ? whole : so_far;
    for (int i = 0; i < count; i++) own[i] = (struct digits){rank + 1, 0, 10}, all[i].gap = 7;
    MPI_Op op;
    int commutes;
    MPI_Op_create(join, 0, &op);
    MPI_Op_commutative(op, &commutes);
    EXPECT(!commutes);
    for (int root = 0; root < size; root++) {
        MPI_Reduce(own, all, count, digits_type, op, root, MPI_COMM_WORLD);
        for (int i = 0; i < count; i++) EXPECT(rank != root || all[i].value == whole);
    }
    MPI_Scan(own, all, count, digits_type, op, MPI_COMM_WORLD);
    EXPECT(all[count - 1].value == so_far);
    MPI_Reduce_local(own, all, 1, digits_type, op);
    uint64_t scale = all[0].scale / 10;
    EXPECT(all[0].value == (rank + 1) * scale + so_far);
    MPI_Request request;
    MPI_Iallreduce(own, all, count, digits_type, op, MPI_COMM_WORLD, &request);
    MPI_Op_free(&op);
    MPI_Wait(&request, MPI_STATUS_IGNORE);
    for (int i = 0; i < count; i++) EXPECT(all[i].value == whole && all[i].gap == 7);
    free(own);
}

int main(void) {
    begin();
    INTEGER(signed char, MPI_SIGNED_CHAR);
    INTEGER(short, MPI_SHORT);
    INTEGER(int, MPI_INT);
    INTEGER(long, MPI_LONG);
    INTEGER(unsigned, MPI_UNSIGNED);
    INTEGER(uint8_t, MPI_UINT8_T);
    INTEGER(uint64_t, MPI_UINT64_T);
    NUMBER(float, MPI_FLOAT);
    NUMBER(double, MPI_DOUBLE_PRECISION);
    NUMBER(long double, MPI_LONG_DOUBLE);
    REDUCE(long double, MPI_LONG_DOUBLE, MPI_SUM, r ? 0x1p-60L : 1, a + b);
    LOGICAL(bool, MPI_C_BOOL);
    REDUCE(int, MPI_LOGICAL, MPI_LXOR, 1, a != b);
    REDUCE(unsigned char, MPI_BYTE, MPI_BOR, 1 << r % 8, a | b);
    COMPLEX(float complex, MPI_C_FLOAT_COMPLEX);
    COMPLEX(double complex, MPI_DOUBLE_COMPLEX);
    COMPLEX(long double complex, MPI_C_LONG_DOUBLE_COMPLEX);
    PAIR(short, MPI_SHORT_INT);
    PAIR(int, MPI_2INT);
    PAIR(long, MPI_LONG_INT);
    PAIR(float, MPI_FLOAT_INT);
    PAIR(double, MPI_DOUBLE_INT);
    PAIR(long double, MPI_LONG_DOUBLE_INT);
    MPI_Type_vector(2, 1, 2, MPI_UINT64_T, &digits_type);
    MPI_Type_commit(&digits_type);
    in_rank_order(1);
    in_rank_order(5003); /* long enough to be cut into blocks */
    MPI_Type_free(&digits_type);
    return end();
}
