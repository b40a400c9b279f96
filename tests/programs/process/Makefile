CC = mpicc

check: caller
	@mpirun -np 3 ./caller

caller: caller.o library.o
