/* On 4 ranks: each keeps its rounding, traps and flags through MPI calls, callbacks and long loops. */
#define _GNU_SOURCE
#include "../expect.h"
#include <fenv.h>
#include <float.h>
#include <math.h>

static const int modes[] = {FE_TONEAREST, FE_UPWARD, FE_DOWNWARD, FE_TOWARDZERO};
static const int flags[] = {0, FE_UNDERFLOW, FE_INEXACT, FE_OVERFLOW | FE_INEXACT};
static volatile double one = 1, three = 3, third;
static volatile long double long_third;
static int rank;

static void add(void *in, void *sum, int *count, MPI_Datatype *type)
{
    EXPECT(one / three == third);
    *(int *)sum += *(int *)in;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    EXPECT(fegetround() == FE_TONEAREST && fegetexcept() == 0);
    fesetround(modes[rank]);
    third = one / three, long_third = (long double)one / three;
    MPI_Op op;
    MPI_Op_create(add, 1, &op);
    /* The flags of `long double` are the x87's, and the others are SSE's. */
    for (int x87 = 0; x87 < 2; x87++) {
        feclearexcept(FE_ALL_EXCEPT);
        if (!x87) feraiseexcept(flags[rank]);
        if (x87 && rank == 1) long_third = (long double)one / three;
        int raised = fetestexcept(FE_ALL_EXCEPT), traps = rank == 0 ? FE_ALL_EXCEPT : 0;
        feenableexcept(traps);

        double terms[2] = {DBL_MAX, rank == 0 ? 1 : 0x1p-60}, sums[2];
        MPI_Allreduce(terms, sums, 2, MPI_DOUBLE, MPI_SUM, MPI_COMM_WORLD);
        for (volatile int step = 0; step < 3000000; step++) continue;
        MPI_Barrier(MPI_COMM_WORLD);
        EXPECT(fetestexcept(FE_ALL_EXCEPT) == raised && fegetexcept() == traps);
        fedisableexcept(FE_ALL_EXCEPT);
        EXPECT(isinf(sums[0]) && sums[1] == 1);

        int count = 1;
        MPI_Allreduce(MPI_IN_PLACE, &count, 1, MPI_INT, op, MPI_COMM_WORLD);
        EXPECT(count == 4 && fegetround() == modes[rank]);
        EXPECT(one / three == third && (long double)one / three == long_third);
    }
    MPI_Op_free(&op);
    MPI_Finalize();
    if (rank == 0) puts("ok");
    return 0;
}
