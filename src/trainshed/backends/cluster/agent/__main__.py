"""The commands that a scheduler runs on a node: `probe`, and `run [--detach]`."""

import sys

from trainshed.util.garbage_collection import lasting_objects

# The imports come late, since an agent that is forked needs none of them in this process.
if sys.argv[1] == "probe":
    from trainshed.backends.cluster.agent.capabilities import print_capabilities

    print_capabilities()
elif "--detach" in sys.argv:
    from trainshed.backends.cluster.agent.prefork import start_detached

    start_detached()
else:
    with lasting_objects():
        from trainshed.backends.cluster.agent.agent import serve

    serve(sys.stdin.buffer.read())
