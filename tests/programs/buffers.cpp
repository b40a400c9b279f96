// The wrong buffers of buffers.c in C++'s own forms, after some right ones that look wrong.
#include <mpi.h>

#include <array>
#include <complex>
#include <string>
#include <vector>

static int wrong;

template <class T> T sum(const T &value, MPI_Datatype type) {
  T result;
  MPI_Allreduce(&value, &result, 1, type, MPI_SUM, MPI_COMM_WORLD);
  return result;
}

// Its destructor runs at the end of the scope that its memory is in.
struct Window {
  MPI_Win handle;
  Window(void *cells, int size) { MPI_Win_create(cells, size, 1, MPI_INFO_NULL, MPI_COMM_WORLD, &handle); }
  ~Window() { MPI_Win_free(&handle); }
};

struct Grid {
  std::vector<double> cells = std::vector<double>(4);
  __attribute__((noinline)) void share(int count, MPI_Datatype type) {
    MPI_Bcast(cells.data(), count, type, 0, MPI_COMM_WORLD); // heap_count heap_type
    cells[0] = 1;
  }
};

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  wrong = argc == 2;
  sum(argc + 0.5, MPI_DOUBLE), sum(std::complex<float>(1, 2), MPI_CXX_FLOAT_COMPLEX);
  {
    int cells[4];
    Window window(cells, sizeof cells);
  }
  std::string name = argv[1];
  std::array<int, 5> values{};
  Grid grid;
  if (name == "stack_count") MPI_Bcast(values.data(), 5 + wrong, MPI_INT, 0, MPI_COMM_WORLD); // stack_count
  if (name == "heap_count") grid.share(4 + wrong, MPI_DOUBLE);
  if (name == "heap_type") grid.share(4, wrong ? MPI_FLOAT : MPI_DOUBLE);
  return MPI_Finalize();
}
