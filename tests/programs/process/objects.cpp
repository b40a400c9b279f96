// C++'s own state: static objects, exceptions, the format of streams, and clocks.
#include <mpi.h>

#include <chrono>
#include <iomanip>
#include <iostream>
#include <stdexcept>
#include <string>
#include <thread>

static int rank;

struct Witness {
  std::string story = "built";
  ~Witness() { std::cout << rank << " " << story << "\n"; }
};

static Witness witness;
#ifdef __PIE__  // CMake leaves out -fPIC.
static std::string local = "local";
#else
static thread_local std::string local = "local";
#endif

int main(int argc, char **argv) {
  MPI_Init(&argc, &argv);
  MPI_Comm_rank(MPI_COMM_WORLD, &rank);
  if (argc > 1 && rank == 1) throw std::logic_error("nobody catches this");
  std::cout << std::fixed << std::setprecision(rank);
  local += std::to_string(rank);
  try {
    try {
      throw std::runtime_error("thrown" + std::to_string(rank));
    } catch (...) {
      MPI_Barrier(MPI_COMM_WORLD);
      throw;
    }
  } catch (const std::exception &error) {
    witness.story += std::string(" ") + error.what() + " " + local;
  }
  auto start = std::chrono::steady_clock::now();
  std::this_thread::sleep_for(std::chrono::hours(1 + rank));
  std::chrono::duration<double, std::ratio<3600>> slept = std::chrono::steady_clock::now() - start;
  int number = -1;
  std::cin >> number;
  std::cout << slept.count() << " " << number << std::endl;
  MPI_Finalize();
}
