C Fortran 77 with mpif.h and the calls of MPI-1. It runs on 4 ranks.
      PROGRAM FIXED
      IMPLICIT NONE
      INCLUDE 'mpif.h'
      INTEGER ME, N, E, I, LEN, KEY, COPY, VALUE, PAIR, OP, EXTENT
      INTEGER STATUS(MPI_STATUS_SIZE), LENS(2), PLACES(2), TYPES(2)
      INTEGER WORDS(4), GOT(4), MINE
      LOGICAL FLAG
      CHARACTER*20 NAME
      COMMON /OWN/ MINE
      EXTERNAL BUMP, DIGITS

      CALL MPI_INIT(E)
      CALL MPI_COMM_RANK(MPI_COMM_WORLD, ME, E)
      CALL MPI_COMM_SIZE(MPI_COMM_WORLD, N, E)
      MINE = ME
      CALL MPI_BARRIER(MPI_COMM_WORLD, E)
      CALL CHECK('common block', MINE .EQ. ME .AND. N .EQ. 4)

C The first and the last of four words, around a ring.
      DO 10 I = 1, 4
         WORDS(I) = 10 * ME + I
         GOT(I) = -1
   10 CONTINUE
      LENS(1) = 1
      LENS(2) = 1
      PLACES(1) = 0
      PLACES(2) = 12
      TYPES(1) = MPI_INTEGER
      TYPES(2) = MPI_INTEGER
      CALL MPI_TYPE_STRUCT(2, LENS, PLACES, TYPES, PAIR, E)
      CALL MPI_TYPE_COMMIT(PAIR, E)
      CALL MPI_TYPE_EXTENT(PAIR, EXTENT, E)
      CALL CHECK('extent', EXTENT .EQ. 16)
      CALL MPI_SENDRECV(WORDS, 1, PAIR, MOD(ME + 1, N), 7, GOT, 4,
     &     MPI_INTEGER, MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD,
     &     STATUS, E)
      I = MOD(ME + 3, N)
      CALL CHECK('data', GOT(1) .EQ. 10 * I + 1 .AND.
     &     GOT(2) .EQ. 10 * I + 4 .AND. GOT(3) .EQ. -1)
      CALL MPI_GET_COUNT(STATUS, MPI_INTEGER, LEN, E)
      CALL CHECK('status', STATUS(MPI_SOURCE) .EQ. I .AND.
     &     STATUS(MPI_TAG) .EQ. 7 .AND. LEN .EQ. 2)
      CALL MPI_TYPE_FREE(PAIR, E)
      CALL CHECK('freed handle', PAIR .EQ. MPI_DATATYPE_NULL)

      CALL MPI_KEYVAL_CREATE(BUMP, MPI_NULL_DELETE_FN, KEY, -5, E)
      CALL MPI_ATTR_PUT(MPI_COMM_WORLD, KEY, 2, E)
      CALL MPI_COMM_DUP(MPI_COMM_WORLD, COPY, E)
      CALL MPI_ATTR_GET(COPY, KEY, VALUE, FLAG, E)
      CALL CHECK('copied attribute', FLAG .AND. VALUE .EQ. -3)
      CALL MPI_ATTR_GET(MPI_COMM_WORLD, MPI_TAG_UB, VALUE, FLAG, E)
      CALL CHECK('largest tag', FLAG .AND. VALUE .GE. 32767)

      CALL MPI_COMM_SET_NAME(COPY, ' a name   ', E)
      NAME = '####################'
      CALL MPI_COMM_GET_NAME(COPY, NAME, LEN, E)
      CALL CHECK('name', NAME .EQ. ' a name' .AND. LEN .EQ. 7)

      CALL MPI_OP_CREATE(DIGITS, .FALSE., OP, E)
      VALUE = ME + 1
      CALL MPI_ALLREDUCE(MPI_IN_PLACE, VALUE, 1, MPI_INTEGER, OP,
     &     COPY, E)
      CALL CHECK('ordered reduction', VALUE .EQ. 1234)

      CALL MPI_ERRHANDLER_SET(COPY, MPI_ERRORS_RETURN, E)
      CALL MPI_SEND(WORDS, 1, MPI_INTEGER, N, 0, COPY, I)
      CALL MPI_ERROR_CLASS(I, VALUE, E)
      CALL CHECK('error class', VALUE .EQ. MPI_ERR_RANK)
      CALL CHECK('clock', MPI_WTIME() .GT. 0)
      CALL MPI_FINALIZE(E)
      IF (ME .EQ. 0) WRITE (*, '(A)') 'done'
      END

      SUBROUTINE CHECK(WHAT, HOLDS)
      CHARACTER*(*) WHAT
      LOGICAL HOLDS
      IF (.NOT. HOLDS) WRITE (*, *) 'wrong: ', WHAT
      END

      SUBROUTINE BUMP(COMM, KEY, EXTRA, OLD, NEW, FLAG, E)
      INTEGER COMM, KEY, EXTRA, OLD, NEW, E
      LOGICAL FLAG
      NEW = OLD + EXTRA
      FLAG = .TRUE.
      E = 0
      END

C Writes one number's digits before another's.
      SUBROUTINE DIGITS(LEFT, RIGHT, N, TYPE)
      INCLUDE 'mpif.h'
      INTEGER LEFT, RIGHT, N, TYPE, SHIFT
      CALL CHECK('operands', N .EQ. 1 .AND. TYPE .EQ. MPI_INTEGER)
      SHIFT = 10
      DO WHILE (SHIFT .LE. RIGHT)
         SHIFT = SHIFT * 10
      END DO
      RIGHT = LEFT * SHIFT + RIGHT
      END
