/* own CASE: what a rank has to itself only if it is a process. Each case is compiled in by -DCASE,
 * so that the program imports nothing else, and prints "ok". */
#define _GNU_SOURCE
#include "../expect.h"
#include <dlfcn.h>
#include <errno.h>
#include <fcntl.h>
#include <locale.h>
#include <pthread.h>
#include <signal.h>
#include <sys/stat.h>
#include <time.h>
#include <unistd.h>
#include <wchar.h>

static int rank, size;
static volatile sig_atomic_t rung;

static void ring(int number) { rung = number; }
static void together(void) { MPI_Barrier(MPI_COMM_WORLD); }

static void own(char **argv)
{
    char text[4096];
    snprintf(text, sizeof text, "rank%d", rank);
#if defined FOLDER
    mkdir(text, 0700);
    EXPECT(chdir(text) == 0);
    together();
    MPI_File file;
    MPI_File_open(MPI_COMM_SELF, "mine", MPI_MODE_CREATE | MPI_MODE_WRONLY, MPI_INFO_NULL, &file);
    MPI_File_write(file, &rank, 1, MPI_INT, MPI_STATUS_IGNORE);
    MPI_File_close(&file);
    together();
    int owner = -1;
    EXPECT(read(open("mine", O_RDONLY), &owner, sizeof owner) == sizeof owner && owner == rank);
#elif defined ENVIRONMENT
    setenv("OWNER", text, 1);
    together();
    EXPECT(!strcmp(getenv("OWNER"), text));
#elif defined LOCALE
    EXPECT(setlocale(LC_ALL, rank % 2 ? "C.UTF-8" : "C"));
    together();
    EXPECT((MB_CUR_MAX > 1) == rank % 2);
#elif defined TIMER
    signal(SIGALRM, ring);
    if (rank == 0) {
        ualarm(20000, 0);
        EXPECT(sleep(100) > 90 && rung == SIGALRM);
    }
    together();
    EXPECT(rank == 0 || !rung);
#elif defined SIGNAL
    int pid = getpid();
    signal(SIGUSR1, ring);
    MPI_Bcast(&pid, 1, MPI_INT, 1, MPI_COMM_WORLD);
    if (rank == 0) EXPECT(kill(pid, SIGUSR1) == 0);
    together();
    EXPECT(rung == (rank == 1 ? SIGUSR1 : 0));
#elif defined WIDE
    EXPECT(fwprintf(stderr, L"%ls\n", L"wide") == 5);
#elif defined USER
    EXPECT(setuid(getuid()) == 0);
#elif defined ITSELF
    char expected[4096];
    text[readlink("/proc/self/exe", text, sizeof text - 1)] = 0;
    EXPECT(!strcmp(text, realpath(argv[0], expected)));
#elif defined TIMED
    pthread_cond_t never = PTHREAD_COND_INITIALIZER;
    pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
    struct timespec deadline;
    double began = MPI_Wtime();
    clock_gettime(CLOCK_REALTIME, &deadline);
    deadline.tv_nsec += 30000000;
    pthread_mutex_lock(&mutex);
    EXPECT(pthread_cond_timedwait(&never, &mutex, &deadline) == ETIMEDOUT);
    EXPECT(MPI_Wtime() - began > 0.0299 && MPI_Wtime() - began < 0.031);
#elif defined PLUGIN
    int (*add)(int) = dlsym(dlopen("./libstate.so", RTLD_NOW), "add");
    EXPECT(add && add(rank) == rank);
    together();
    EXPECT(add(1) == rank + 1);
#elif defined LIBRARY_STATE
    int add(int);
    EXPECT(add(rank) == rank);
    together();
    EXPECT(add(1) == rank + 1);
#elif defined KEYS
    pthread_key_t keys[200];
    for (long i = 0; i < 200; i++) EXPECT(!pthread_key_create(keys + i, NULL) && !pthread_setspecific(keys[i], text + i));
    together();
    for (long i = 0; i < 200; i++) EXPECT(pthread_getspecific(keys[i]) == text + i);
#else
    /* A rank that dies, while the others wait, poll or compute for ever. */
    printf("%d\n", getpid());
    together();
    if (rank == 1 && !strcmp(argv[1], "kill")) raise(SIGKILL);
    if (rank == 1 && !strcmp(argv[1], "exit")) exit(5);
    if (rank == 1 && !strcmp(argv[1], "buffer")) MPI_Send((void *)0x100000, 8, MPI_INT, 0, 0, MPI_COMM_WORLD);
    if (!strcmp(argv[2], "child") && fork() == 0) printf("%d\n", getpid());
    for (int flag = 0; !strcmp(argv[2], "poll") && !flag;) MPI_Iprobe(1, 0, MPI_COMM_WORLD, &flag, MPI_STATUS_IGNORE);
    while (!strcmp(argv[2], "child")) pause();
    together();
#endif
}

int main(int argc, char **argv)
{
    MPI_Init(&argc, &argv);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    MPI_Comm_size(MPI_COMM_WORLD, &size);
    own(argv);
    together();
    if (rank == 0) puts("ok");
    return MPI_Finalize();
}
