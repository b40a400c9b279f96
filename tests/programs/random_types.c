/* Builds seeded random datatypes, and prints each one's size, bounds and a hash of what it packs
 * and unpacks. Any correct MPI prints the same. */
#include "expect.h"

#define SPACE (1 << 20)

static unsigned long long state = 1;
static unsigned char source[SPACE], target[SPACE], packed[SPACE];

static int below(int bound)
{
    state = state * 6364136223846793005ull + 1442695040888963407ull;
    return (state >> 33) % bound;
}

/* Offsets are multiples of 8, as MPI leaves the padding of other types to the implementation. */
static MPI_Datatype random_type(int depth)
{
    MPI_Datatype basics[] = {MPI_DOUBLE, MPI_LONG, MPI_DOUBLE_INT, MPI_2INT}, new, parts[3];
    if (depth == 0)
        return basics[below(4)];
    MPI_Datatype old = random_type(depth - 1);
    int count = 1 + below(3), each = 1 + below(2), lengths[3], starts[3], sizes[3], grid[3];
    int manners[3], blocks[3], processes = 1, order = below(2) ? MPI_ORDER_C : MPI_ORDER_FORTRAN;
    MPI_Aint offsets[3];
    for (int i = 0; i < 3; i++) {
        lengths[i] = 1 + below(2), starts[i] = below(4), offsets[i] = 8 * (below(40) - 20);
        sizes[i] = lengths[i] + starts[i] + below(2), grid[i] = 1 + below(2);
        manners[i] = below(2) ? MPI_DISTRIBUTE_BLOCK : MPI_DISTRIBUTE_CYCLIC;
        blocks[i] = manners[i] == MPI_DISTRIBUTE_BLOCK ? MPI_DISTRIBUTE_DFLT_DARG : each;
        processes *= i < 2 ? grid[i] : 1;
    }
    switch (below(10)) {
    case 0: MPI_Type_contiguous(count, old, &new); break;
    case 1: MPI_Type_vector(count, each, starts[0] - 1, old, &new); break;
    case 2: MPI_Type_create_hvector(count, each, offsets[0], old, &new); break;
    case 3: MPI_Type_indexed(count, lengths, starts, old, &new); break;
    case 4: MPI_Type_create_hindexed(count, lengths, offsets, old, &new); break;
    case 5: MPI_Type_create_indexed_block(count, each, starts, old, &new); break;
    case 6: MPI_Type_create_subarray(2, sizes, lengths, starts, order, old, &new); break;
    case 7: MPI_Type_create_resized(old, offsets[0], 8 * (1 + starts[0]), &new); break;
    case 8:
        sizes[0] += 3, sizes[1] += 3;
        MPI_Type_create_darray(processes, below(processes), 2, sizes, manners, blocks, grid, order,
                               old, &new);
        break;
    default:
        parts[0] = old, parts[1] = MPI_DOUBLE, parts[2] = MPI_DOUBLE_INT;
        MPI_Type_create_struct(count, lengths, offsets, parts, &old);
        MPI_Type_create_resized(old, offsets[1], 8 * (20 + starts[0]), &new);
    }
    return new;
}

static unsigned hash(const unsigned char *bytes, long length)
{
    unsigned sum = 0;
    for (long i = 0; i < length; i++)
        sum = sum * 31 + bytes[i];
    return sum;
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    for (int i = 0; i < SPACE; i++)
        source[i] = below(256);
    for (int round = 0; round < 400; round++) {
        MPI_Datatype type = random_type(1 + round % 3);
        MPI_Aint low, extent, true_low, true_extent;
        int size, position = 0, back = 0;
        MPI_Type_commit(&type);
        MPI_Type_size(type, &size);
        MPI_Type_get_extent(type, &low, &extent);
        MPI_Type_get_true_extent(type, &true_low, &true_extent);
        printf("%d: %d %ld %ld", round, size, (long)low, (long)extent);
        long reach = labs(true_low) + true_extent + labs(extent);
        if (size > 0 && size < SPACE / 2 && reach < SPACE / 2) {
            MPI_Pack(source + SPACE / 2, 2, type, packed, SPACE, &position, MPI_COMM_WORLD);
            memset(target + SPACE / 2 - reach, 0, 2 * reach);
            MPI_Unpack(packed, SPACE, &back, target + SPACE / 2, 2, type, MPI_COMM_WORLD);
            printf(" %u %u", hash(packed, position), hash(target + SPACE / 2 - reach, 2 * reach));
        }
        puts("");
        MPI_Type_free(&type);
    }
    return MPI_Finalize();
}
