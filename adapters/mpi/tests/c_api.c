// The C API: its arguments, and MPI's thread levels.
#include <pthread.h>

#include <weir/mpi.h>

#include "harness.h"

static int start_mpi(int level) {
    int provided = 0;
    int rank = 0;
    MPI_Init_thread(NULL, NULL, level, &provided);
    CHECK_EQ(provided, level);
    MPI_Comm_rank(MPI_COMM_WORLD, &rank);
    return rank;
}

static weir_mpi* create_polled(void) {
    weir_mpi_options options = WEIR_INIT(weir_mpi_options);
    options.progress = WEIR_MPI_POLLED;
    weir_mpi* mpi = NULL;
    CHECK_OK(weir_mpi_create(MPI_COMM_WORLD, &options, &mpi));
    CHECK_STR_EQ(weir_last_error(), "");
    return mpi;
}

// Ten items, from a source on rank 0 to a sink on rank 1.
static weir_carrier* start_pipeline(weir_mpi* mpi, uint32_t threads) {
    weir_node source = WEIR_INIT(weir_node);
    weir_node sink = WEIR_INIT(weir_node);
    weir_edge edge = WEIR_INIT(weir_edge);
    edge.from = source.id = WEIR_SOURCE_ID;
    edge.to = sink.id = WEIR_SINK_ID;
    edge.buffer = 2;
    sink.rank = 1;
    weir_graph* graph = NULL;
    CHECK_OK(weir_graph_create(&graph));
    CHECK_OK(weir_graph_add_node(graph, &source));
    CHECK_OK(weir_graph_add_node(graph, &sink));
    CHECK_OK(weir_graph_add_edge(graph, &edge));

    weir_carrier_options options = WEIR_INIT(weir_carrier_options);
    options.thread_count = threads;
    options.transport = weir_mpi_transport(mpi);
    weir_run_options run = WEIR_INIT(weir_run_options);
    run.micro_batches = 10;
    weir_carrier* carrier = NULL;
    CHECK_OK(weir_carrier_create(graph, &options, &carrier));
    CHECK_OK(weir_carrier_start(carrier, &run));
    weir_graph_destroy(graph);
    return carrier;
}

TEST(bad_arguments_are_refused) {
    weir_mpi* mpi = NULL;
    CHECK_STATUS(weir_mpi_create(MPI_COMM_WORLD, NULL, &mpi), WEIR_INVALID_STATE);
    CHECK_ERROR_HAS("not been initialised");
    const int rank = start_mpi(MPI_THREAD_MULTIPLE);

    CHECK_STATUS(weir_mpi_create(MPI_COMM_WORLD, NULL, NULL), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_mpi_create(MPI_COMM_NULL, NULL, &mpi), WEIR_INVALID_ARGUMENT);
    MPI_Comm between = MPI_COMM_NULL;
    MPI_Intercomm_create(MPI_COMM_SELF, 0, MPI_COMM_WORLD, 1 - rank, 0, &between);
    CHECK_STATUS(weir_mpi_create(between, NULL, &mpi), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("intercommunicator");
    MPI_Comm_free(&between);

    struct {
        weir_mpi_options options;
        uint64_t newer_field;
    } longer = {{sizeof longer, 0, 0}, 1};
    CHECK_STATUS(weir_mpi_create(MPI_COMM_WORLD, &longer.options, &mpi), WEIR_INVALID_ARGUMENT);
    weir_mpi_options options = {0, 0, 0};
    CHECK_STATUS(weir_mpi_create(MPI_COMM_WORLD, &options, &mpi), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("struct_size is 0");
    options = (weir_mpi_options){sizeof options, 0, -1};
    CHECK_STATUS(weir_mpi_create(MPI_COMM_WORLD, &options, &mpi), WEIR_INVALID_ARGUMENT);
    CHECK_ERROR_HAS("max_sleep_ns is -1");

    // One rank's mistake is every rank's answer.
    options = (weir_mpi_options){sizeof options, rank == 1 ? 7 : 0, 0};
    CHECK_STATUS(weir_mpi_create(MPI_COMM_WORLD, &options, &mpi),
                 rank == 1 ? WEIR_INVALID_ARGUMENT : WEIR_INVALID_STATE);
    CHECK_ERROR_HAS(rank == 1 ? "progress is 7" : "on rank 1, options.progress is 7");
    CHECK(mpi == NULL && weir_mpi_transport(NULL) == NULL);
    CHECK_STATUS(weir_mpi_poll(NULL, 0), WEIR_INVALID_ARGUMENT);
    CHECK_STATUS(weir_mpi_close(NULL, 0), WEIR_INVALID_ARGUMENT);
    weir_mpi_destroy(NULL);

    longer.newer_field = 0;
    CHECK_OK(weir_mpi_create(MPI_COMM_WORLD, &longer.options, &mpi));
    CHECK_STATUS(weir_mpi_poll(mpi, 0), WEIR_INVALID_STATE);
    CHECK_STATUS(weir_mpi_wait(mpi, NULL, WEIR_FOREVER, NULL), WEIR_INVALID_ARGUMENT);
    weir_mpi_destroy(mpi);
    mpi = create_polled();
    CHECK_STATUS(weir_mpi_wait(mpi, NULL, WEIR_FOREVER, NULL), WEIR_INVALID_ARGUMENT);
    weir_mpi_destroy(mpi);

    MPI_Finalize();
    CHECK_STATUS(weir_mpi_create(MPI_COMM_WORLD, NULL, &mpi), WEIR_INVALID_STATE);
    CHECK_ERROR_HAS("finalised");
}

// Stands in for MPI's own, to see who calls it.
static bool only_main_thread_may_call;
int MPI_Test(MPI_Request* request, int* is_done, MPI_Status* status) {
    int is_main = 1;
    if (only_main_thread_may_call) MPI_Is_thread_main(&is_main);
    if (!is_main) CHECK(!"only the main thread calls MPI");
    return PMPI_Test(request, is_done, status);
}

static void* be_refused(void* mpi) {
    weir_mpi* other = NULL;
    CHECK_STATUS(weir_mpi_create(MPI_COMM_WORLD, NULL, &other), WEIR_INVALID_STATE);
    CHECK_STATUS(weir_mpi_wait(mpi, NULL, 0, NULL), WEIR_INVALID_STATE);
    CHECK_STATUS(weir_mpi_poll(mpi, 0), WEIR_INVALID_STATE);
    CHECK_ERROR_HAS("only MPI's main thread");
    // This leaves the rest to MPI_Finalize.
    weir_mpi_destroy(mpi);
    return NULL;
}

TEST(funneled_level_is_respected) {
    only_main_thread_may_call = true;
    start_mpi(MPI_THREAD_FUNNELED);
    weir_mpi* mpi = NULL;
    CHECK_STATUS(weir_mpi_create(MPI_COMM_WORLD, NULL, &mpi), WEIR_INVALID_STATE);
    CHECK_ERROR_HAS("needs MPI_THREAD_MULTIPLE, but MPI has MPI_THREAD_FUNNELED");

    mpi = create_polled();
    weir_carrier* carrier = start_pipeline(mpi, 2);
    CHECK_OK(weir_mpi_wait(mpi, carrier, WEIR_FOREVER, NULL));
    weir_carrier_destroy(carrier);
    pthread_t thread;
    CHECK_EQ(pthread_create(&thread, NULL, be_refused, mpi), 0);
    pthread_join(thread, NULL);
    MPI_Finalize();
}

TEST(single_level_is_respected) {
    start_mpi(MPI_THREAD_SINGLE);
    weir_mpi* mpi = create_polled();
    weir_carrier* carrier = start_pipeline(mpi, 0);
    // A host's own loop.
    weir_status status = WEIR_TIMEOUT;
    while (status == WEIR_TIMEOUT) {
        status = weir_carrier_wait(carrier, WEIR_NO_WAIT, NULL);
        if (weir_mpi_poll(mpi, WEIR_MS(1)) == WEIR_OK) CHECK_STR_EQ(weir_last_error(), "");
    }
    CHECK_OK(status);
    weir_carrier_destroy(carrier);
    weir_mpi_destroy(mpi);

    mpi = create_polled();
    carrier = start_pipeline(mpi, 1);
    CHECK_STATUS(weir_mpi_wait(mpi, carrier, WEIR_FOREVER, NULL), WEIR_HOST_ERROR);
    CHECK_ERROR_HAS("MPI_THREAD_SINGLE");
    weir_carrier_destroy(carrier);
    weir_mpi_destroy(mpi);
    MPI_Finalize();
}
