from runner.runs import Runs

run = Runs(__file__)

# Every behaviour, on a node and between nodes, by the fastest routes and staged whole.
run(["messages", "types", "matching", "requests", "persistent", "progress", "streams"],
    nodes=["aa", "ab"], smoke=True)
run(["messages", "types", "matching", "requests", "persistent", "progress", "streams"],
    GPUMPI_STAGING="whole")
# Open MPI 4.1 and 5.0 write past a truncated host buffer wherever they copy straight into it.
run("errors", each=[dict(nodes="aa"), dict(nodes="ab"), dict(GPUMPI_STAGING="whole")],
    OMPI_MCA_btl_tcp_flags="send", OMPI_MCA_smsc="^cma")
run("errors", each=[dict(nodes="aa"), dict(nodes="ab"), dict(GPUMPI_STAGING="whole")],
    cases="truncation_on_the_device*", mpi="openmpi")
run("group", nodes=["aaaa", "aabb", "abab", "abbb"])
run("group", nodes="abcd", cases="allreduce*")

# Between nodes only a host that allows threads lets the payload move while its sender is away.
run("outside", each=[{}, dict(TEST_THREADS=1), dict(GPUMPI_IPC="off")], smoke=True)
run("outside", nodes="ab", cases="-*_arrives_while*")
run("outside", nodes="ab", cases="*_arrives_while*", TEST_THREADS=1)
run("outside", GPUMPI_STAGING="whole", cases="send*")
run("outside", cases="thread_starts_only_when_device_data_moves")

run("starts", each=[{}, dict(nodes="ab"), dict(GPUMPI_STAGING="whole"), dict(TEST_THREADS=1)])
run("starts", cases="partition_that_cannot_be_read_fails_on_both_ranks", only="sim", mpi="mpich",
    GPUMPI_SIM_FAIL={0: "cuMemcpyDtoHAsync:all"}, output="could not send the whole message")

# MPICH stands in for a host that delivers partitions one by one, as Open MPI 5 does.
run("persistent_on_unknown_host", nodes=["aa", "ab"], mpi="mpich", cases="*partitions*")
run("starts_on_unknown_host", cases="partitioned*", mpi="mpich",
    each=[{}, dict(nodes="ab"), dict(TEST_THREADS=1)])

run("marks", ranks=1, gpumpi=False)

# Only MPICH runs the world's callbacks while MPI works.
run("finalize", cases="callback_of_the_world_moves_device_data", mpi="mpich", nodes=["aa", "ab"],
    output="the callback has its data")
run("finalize", cases="rank_without_device_data_is_not_waited_for", nodes=["aaa", "abc"])
run("finalize", cases="buffered_sends_outlive_their_sender", nodes=["aa", "ab"])
run("finalize", cases="freed_sends_reach_a_late_receiver", nodes=["aa", "ab"])
run("finalize", cases="freed_sends_that_nothing_matches_are_left", nodes=["aa", "ab"])
run("finalize", cases="exchange_large_messages,freed_sends_that_nothing_matches_are_left",
    nodes="ab")
# A sender on the node, or one that has sent large messages, says when it has finished.
run("finalize", cases="freed_receives_wait_for_any_late_sender", GPUMPI_FINALIZE_TIMEOUT=0.1)
run("finalize", cases="exchange_large_messages,freed_receives_wait_for_a_late_sender",
    nodes=["aa", "ab"], GPUMPI_FINALIZE_TIMEOUT=0.1)
run("finalize", cases="exchange_large_messages,freed_receives_that_nothing_matches_are_left",
    nodes=["aa", "ab"], GPUMPI_FINALIZE_TIMEOUT=1000)
# Any other is given a time.
run("finalize", cases="freed_receives_wait_for_a_late_sender", GPUMPI_FINALIZE_TIMEOUT=100,
    each=[dict(nodes="ab"), dict(GPUMPI_STAGING="whole")])
run("finalize", cases="freed_receives_that_nothing_matches_are_left", nodes="ab",
    GPUMPI_FINALIZE_TIMEOUT=0.1, output="freed receive.*GPUMPI_FINALIZE_TIMEOUT")

# A GPU for each rank.
run(["messages", "types", "matching", "progress", "streams"], only="sim", GPUMPI_SIM_GPU="peer")

# The other routes, small chunks and small pools.
run(["messages", "matching", "progress", "streams"], GPUMPI_STAGING="pipeline",
    GPUMPI_CHUNK_SIZE="256K")
run(["types", "matching", "progress", "streams"], GPUMPI_IPC="own")
run(["types", "matching"], GPUMPI_IPC="off", GPUMPI_CHUNK_SIZE="4K", nodes=["aa", "ab"])
run("messages", cases="every_size*", GPUMPI_IPC="off", GPUMPI_CHUNK_SIZE="4K", nodes=["aa", "ab"])
run(["matching", "progress"], GPUMPI_PINNED_LIMIT=0, nodes=["aa", "ab"])
run("progress", GPUMPI_IPC="off", GPUMPI_PINNED_LIMIT="3M", GPUMPI_CHUNK_SIZE=100000)

run("requests", cases="first_test_reports_small_messages_that_have_arrived", ranks=1, only="sim",
    GPUMPI_SIM_DELAY=3600000000)
run("progress", cases="both_ranks_send_a_medium_message_first_round_after_round",
    GPUMPI_SYNC=["default", "none"])
run("progress", cases="completed_send_leaves_nothing_on_its_communicator", GPUMPI_SYNC="none")
run("progress", cases="receive_after_a_reset_finishes_while_the_sender_is_blocked")
run("streams", cases="messages_follow_every_stream", GPUMPI_SYNC="device")
run("streams", cases="messages_overtake_a_busy_default_stream", GPUMPI_SYNC="none",
    nodes=["aa", "ab"])

run("routes", quiet=True,
    cases="host_messages_cost_no_memory,goes_by_ipc,steady_traffic_holds_no_more_memory")
run("routes", quiet=True, cases="goes_by_messages,steady_traffic_holds_no_more_memory", nodes="ab")
run("routes", quiet=True, cases="every_mode_and_type_goes_like_bytes", nodes=["aa", "ab"],
    smoke=True)
run("routes", quiet=True, smoke=True,
    cases="managed_memory_stays_on_the_gpu,host_messages_for_a_device_come_to_use_the_ring")
run("routes", cases="peer_that_cannot_map_is_not_asked_again", only="sim",
    GPUMPI_SIM_GPU="isolated")
run("routes", cases="stream_of_small_messages_is_copied_in_batches", only="sim")
run("routes", cases="later_partitioned_rounds_go_like_bytes", nodes=["aa", "ab"])
run("routes", quiet=True, driver="none")
run("routes", cases="ten_thousand_unmatched_sends_keep_their_route")
run("routes", cases="ten_thousand_unmatched_sends_keep_their_route", GPUMPI_IPC="off")
run("routes", cases="waiting_receives_leave_pinned_memory_to_others")
run("burst", nodes="ab", only="sim", GPUMPI_SIM_DELAY=0, GPUMPI_CHUNK_SIZE="1M")
run("guest", quiet=True, nodes=["aa", "ab"])
run("routes", cases="goes_by_ring", GPUMPI_STAGING="pipeline")
run("routes", cases="pins_nothing_and_says_so", GPUMPI_PINNED_LIMIT=0)
run("routes", cases="plain_peer_understands_device_messages", GPUMPI_STAGING="whole", gpumpi={0})
run("routes", cases="message_above_4_gib_arrives", timeout=300)

# Settings as people type them. The ranks' spellings differ, and their meanings agree.
run("routes", cases="goes_whole", GPUMPI_STAGING={0: " Whole ", 1: "WHOLE"})
run("routes", cases="goes_by_relay", GPUMPI_IPC={0: "OWN", 1: "own "}, GPUMPI_STAGING="")
run("routes", cases="goes_by_ring,pins_at_most_8_mib", GPUMPI_IPC="Off",
    GPUMPI_PINNED_LIMIT={0: "8MiB", 1: " 8 m"}, GPUMPI_CHUNK_SIZE={0: 65536, 1: "64kb"})
run("routes", cases="pins_at_most_8_mib", GPUMPI_PINNED_LIMIT="8M", nodes="ab")
run("routes", cases="host_messages_cost_no_memory", GPUMPI_STAGING="off", quiet=True)

# Bad settings stop the job at start-up.
run("routes", GPUMPI_STAGING="fast",
    fatal="GPUMPI_STAGING.*fast.*auto.*pipeline.*whole.*forbid.*off")
run("routes", GPUMPI_SYNC="yes", fatal="GPUMPI_SYNC.*default.*none.*device")
run("routes", GPUMPI_IPC=1, fatal="GPUMPI_IPC.*user.*own.*off")
run("routes", GPUMPI_CHUNK_SIZE=[0, "1Mx"], fatal="GPUMPI_CHUNK_SIZE")
run("routes", GPUMPI_PINNED_LIMIT=["-1", "lots", "99999999999999999999G"],
    fatal="GPUMPI_PINNED_LIMIT")

# The roll call.
run("routes", gpumpi=[{0}, {1}], GPUMPI_STARTUP_TIMEOUT=1, fatal="GPUMPI_STAGING=whole")
run("routes", GPUMPI_STAGING={1: "pipeline"}, fatal="GPUMPI_STAGING")

run("errors", cases="tiny_device_buffer_gets_the_start_of_a_truncated_message")
run("errors", cases="small_host_buffer_keeps_no_part_of_an_offer", nodes=["aa", "ab"])
run("errors", cases="truncation_is_fatal_by_default", fatal="(?i)truncat")
run("errors", cases="forbidden_pointers_return_an_error", GPUMPI_STAGING="forbid",
    output="MPI_Send.*forbid")
run("errors", cases="forbidden_send_is_fatal", GPUMPI_STAGING="forbid",
    fatal="(?s)rank 0.*MPI_Send.*forbid.*test_main")

run("../../examples/ring", nodes=["a", "aab"], output="Every value is right")
run("../../examples/allreduce_by_hand", nodes="aabb", output="Every value is right")
run("../../examples/send_with_posted_receive", output="Every value is right")
