cmake_minimum_required(VERSION 3.16)
project(process C CXX Fortran)
find_package(MPI REQUIRED)

add_library(own SHARED library.c)
target_link_libraries(own PUBLIC MPI::MPI_C)
add_executable(caller caller.c)
target_link_libraries(caller own)
add_executable(objects objects.cpp)
target_link_libraries(objects MPI::MPI_CXX)
add_executable(units units.f90)
target_link_libraries(units MPI::MPI_Fortran)

# As older projects do it, with the libraries and none of the flags.
foreach(name acts state)
  add_executable(${name} ${name}.c)
  target_include_directories(${name} PRIVATE ${MPI_C_INCLUDE_PATH})
  target_link_libraries(${name} ${MPI_C_LIBRARIES})
endforeach()
