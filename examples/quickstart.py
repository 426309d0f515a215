"""The round trip: upload files, see their events, read one back, and download the session as a zip.

holdall dev                               in one terminal
python examples/quickstart.py [FILE...]   in another, in the same folder
"""

import sys
import tempfile
import zipfile
from pathlib import Path

from holdall import Holdall

paths = [Path(argument) for argument in sys.argv[1:]] or [Path(__file__)]

with Holdall() as client, tempfile.TemporaryDirectory() as folder:
    session = client.create_session()
    print(f"Session {session.id}")

    attachments = session.upload_many(paths)
    session.upload(b"step,loss\n1,0.9\n2,0.4\n", name="loss.csv")

    for event in session.events():
        print(f"Event {event.sequence}: {event.change_type} {event.file_name} ({event.mime_type})")

    copy = session.download(attachments[0].attachment_id, folder)
    print(f"Downloaded {copy.name}, identical: {copy.read_bytes() == paths[0].read_bytes()}")

    with zipfile.ZipFile(session.download_archive(folder)) as archive:
        for name in archive.namelist():
            print(f"In the zip: {name}")
