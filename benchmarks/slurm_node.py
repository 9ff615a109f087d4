"""A Slurm cluster of one node, with all its files in one folder. It needs root, and Debian's slurmctld and slurmd."""

import os
import secrets
import socket
import subprocess
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

PROGRAMS = ("unshare", "ip", "munged", "slurmctld", "slurmd", "sbatch")
_CONFIG = """\
ClusterName=trial
SlurmctldHost={host}(127.0.0.1)
SlurmUser=root
AuthInfo=socket={folder}/munge.socket,cred_expire=10
CommunicationParameters=NoInAddrAny,NoCtldInAddrAny
StateSaveLocation={folder}/state
SlurmdSpoolDir={folder}/spool
SlurmctldPidFile={folder}/slurmctld.pid
SlurmdPidFile={folder}/slurmd.pid
MailProg=/bin/true
ProctrackType=proctrack/linuxproc
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
SchedulerParameters=sched_interval=1,batch_sched_delay=0
SlurmdParameters=config_overrides
PreemptType=preempt/partition_prio
PreemptMode=REQUEUE
NodeName={host} NodeAddr=127.0.0.1 CPUs=8 RealMemory=64000
PartitionName=DEFAULT Nodes=ALL PriorityTier=1
PartitionName=requeue Default=YES
PartitionName=requeue_grace GraceTime=120
PartitionName=cancel PreemptMode=CANCEL
PartitionName=cancel_grace PreemptMode=CANCEL GraceTime=120
PartitionName=urgent PriorityTier=2 PreemptMode=OFF
"""


def slurm(*command: object) -> str:
    return subprocess.run(list(map(str, command)), capture_output=True, text=True, check=True).stdout.strip()


def wait_for(condition: Callable[[], object], seconds: float = 300) -> None:
    deadline = time.monotonic() + seconds
    while not condition():
        if time.monotonic() > deadline:
            raise TimeoutError
        time.sleep(0.05)


@contextmanager
def one_node(folder: Path) -> Iterator[None]:
    """The daemons run jobs as root for whoever reaches them, so they start only where there is no network."""
    if [name for _, name in socket.if_nameindex()] != ["lo"]:
        raise RuntimeError("this is not a network namespace with loopback alone")
    slurm("ip", "link", "set", "lo", "up")
    # With 127.0.0.1 as the only address, the C library tells Slurm that the machine has no IPv4.
    slurm("ip", "address", "add", "127.0.0.2/8", "dev", "lo")
    folder.mkdir()
    (folder / "slurm.conf").write_text(_CONFIG.format(folder=folder, host=socket.gethostname().partition(".")[0]))
    (folder / "munge.key").touch(0o600)
    (folder / "munge.key").write_bytes(secrets.token_bytes(128))
    os.environ["SLURM_CONF"] = str(folder / "slurm.conf")
    files = {"socket": "munge.socket", "key-file": "munge.key", "pid-file": "munge.pid", "seed-file": "munge.seed"}
    with ExitStack() as running:

        def start(*command: str) -> None:
            log = running.enter_context((folder / f"{command[0]}.log").open("wb"))
            running.callback(running.enter_context(subprocess.Popen(command, stdout=log, stderr=log)).terminate)

        start("munged", "--foreground", "--force", *(f"--{flag}={folder / name}" for flag, name in files.items()))
        wait_for((folder / "munge.socket").exists, 30)
        start("slurmctld", "-D")
        start("slurmd", "-D")
        wait_for(lambda: "idle" in subprocess.run(["sinfo"], capture_output=True, text=True).stdout, 60)
        try:
            yield
        finally:
            slurm("scancel", "--me")
            wait_for(lambda: not slurm("squeue", "--noheader"))
