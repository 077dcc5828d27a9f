"""Runs ``python -m MODULE`` in the fork server. Usage: ``python -IS fork_client.py SOCKET MODULE [ARGUMENT...]``."""

import _socket  # `socket` takes as long to import as the rest of this script takes to run
import marshal
import os
import struct
import sys

connection = _socket.socket(_socket.AF_UNIX)
connection.connect(sys.argv[1])
standard_streams = struct.pack("3i", 0, 1, 2)
connection.sendmsg([b"\0"], [(_socket.SOL_SOCKET, _socket.SCM_RIGHTS, standard_streams)])
connection.sendall(marshal.dumps((sys.argv[2:], os.getcwd(), dict(os.environ))))  # noqa: PTH109
exit_status = connection.recv(1)  # empty if the process was killed or called os._exit
sys.exit(exit_status[0] if exit_status else 1)
