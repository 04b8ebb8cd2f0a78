from trainshed.core.findings import Cause
from trainshed.diagnosis.rule import LIKELY, SYMPTOM, Pattern, Rule

RULE = Rule(
    Cause.DISTRIBUTED_MISCONFIGURED,
    meaning="The launcher, ranks, network interface or DDP settings are wrong.",
    fix="give the estimator a distribution that matches how the script starts its ranks",
    priority=2,
    keywords=r"\b(local_)?ranks?\b|world.?size|process(es)?[ _](group|per)|\bMPI\b|nproc|node-local"
    r"|device count|rendezvous|distributed|\bDDP\b|\bFSDP\b|parallel|horovod"
    r"|master_(addr|port)|TF_CONFIG|launcher|\bSMP|smdistributed",
    library_paths=r"smdistributed/|torch/distributed/(rendezvous|launch|run\.py"
    r"|distributed_c10d\.py (init|_new))|distribute/cluster_resolver",
    patterns=[
        Pattern(
            r"Environment variable (SAGEMAKER_INSTANCE_TYPE|SMDATAPARALLEL\w*) is not set",
            "smdistributed was started without its launcher",
            "give the estimator distribution={{'smdistributed': {{'dataparallel': {{'enabled': "
            "True}}}}}}",
        ),
        Pattern(
            r"environment variable (?P<name>RANK|WORLD_SIZE|MASTER_\w+) expected"
            r"|KeyError: '(?P<key>(LOCAL_)?RANK|WORLD_SIZE|MASTER_(ADDR|PORT)|OMPI_\w+"
            r"|SMDATAPARALLEL\w+|TF_CONFIG)'|NoLauncherError|SMDDP.*(launch|does not support)"
            r"|smddprun.*not found",
            "the script expects a launcher to set its rank, and none did ({name}{key})",
            "give the estimator distribution={{'torch_distributed': {{'enabled': True}}}}",
        ),
        Pattern(
            r"Default process group (has not been|is not) initiali[sz]ed"
            r"|initialize the default process group twice|Horovod has not been initialized"
            r"|Your assigned backend|NCCL_P2P_DISABLE"
            r"|(Invalid|Unknown|unsupported) backend|Backend \w+ (is )?not (registered|available)"
            r"|Collective ops must be configured at program startup",
            "the process group isn't set up as the script assumes",
            "call init_process_group once on every rank before any collective, with a back end "
            "that is there",
        ),
        Pattern(
            r"Expected to have finished reduction|mark a variable ready only once"
            r"|parameters that were not used in producing",
            "DDP waited for gradients of parameters that took no part in the loss",
            "pass find_unused_parameters=True (ddp_find_unused_parameters in Trainer), or freeze "
            "them\nwith gradient checkpointing, set use_reentrant=False",
        ),
        Pattern(
            r"Duplicate GPU detected|invalid device ordinal|ncclInvalid(Usage|Argument)"
            r"|NCCL error.*invalid usage",
            "ranks don't each have a GPU of their own",
            "choose the device by LOCAL_RANK, and start no more processes than a host has GPUs",
            wins_ties=True,
        ),
        Pattern(
            r"Address already in use|EADDRINUSE",
            "two processes on one host both tried to be the master",
            "start the script through one launcher only; don't spawn ranks yourself as well",
            strength=LIKELY,
        ),
        Pattern(
            r"socketStartConnect|no socket interface found|Bootstrap ?: no "
            r"|Unable to find (address|interface) for|unable to reach each other"
            r"|unable to reliably start|unable to open a TCP socket|not enough slots"
            r"|NET/\w+ ?:.*(fail|unable|No route)|connectFullMesh failed"
            r"|ORTE (does not know|has lost)|Connect to [\d.]+<\d+> failed",
            "the ranks can't reach each other",
            "set NCCL_SOCKET_IFNAME and GLOO_SOCKET_IFNAME to eth0, use algo-1 as the master, and "
            "let the security group reach itself",
            strength=LIKELY,
        ),
        Pattern(
            r"client socket has (timed out|failed).*(connect|while)"
            r"|Timed out (initializing process group|after \d+ seconds waiting for clients)"
            r"|Rendezvous(Timeout|Connection)Error|waiting for clients|connect\(\) timed out",
            "not every rank came to the rendezvous",
            "make world_size the real number of processes, and the master algo-1, not localhost",
            strength=SYMPTOM,
        ),
        Pattern(
            r"Timed out|Timeout|Connection refused",
            "not every rank came to the rendezvous",
            "make world_size the real number of processes, and the master algo-1, not localhost",
            strength=LIKELY,
            within=r"init_process_group|_create_c10d_store",
        ),
        Pattern(
            r"DDP expects same model|appears not to match sizes of the same param"
            r"|DistributedDataParallel' object has no attribute"
            r"|device_ids and output_device arguments"
            r"|train_batch_size is not equal to micro_batch|not compatible with .*device_map"
            r"|device_map=.auto.*distributed|must be divisible by.*(world|parallel)|Invalid rank"
            r"|world.size.*(must|mismatch|not divisible)|Cannot re-initialize CUDA in forked"
            r"|Detected mismatch between collectives|DDP is not needed|num_nodes.*does not match",
            "the parallel settings contradict each other or the model",
            "make them agree on every rank, and reach the wrapped model through .module",
        ),
    ],
)
