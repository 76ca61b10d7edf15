"""Dovecot 2.3, from Debian's packages."""

import shutil
import subprocess

from tests.rigs.common import PROGRAMS, ROOT, free_port, is_listening, require, wait_for
from tests.rigs.servers import as_installed


class Dovecot:
    """With the shipped scripts and settings. Any name logs in, with the password `x`."""

    def __init__(self, folder, spamd_socket, settings=""):
        require(list(PROGRAMS.parent.glob("debs/dovecot-core_*2.3.*")), "Dovecot 2.3")
        self.imap, self.lmtp, self.log = free_port(), free_port(), folder / "dovecot.log"
        scripts = shutil.copytree(ROOT / "dovecot", folder / "scripts")
        for file in scripts.iterdir():
            text = file.read_text().replace("/etc/dovecot/postsift", str(scripts))
            file.write_text(text.replace("/run/postsift/spamd.sock", str(spamd_socket)))
        self.scripts = scripts
        (folder / "homes").mkdir()
        for path in (folder / "homes", scripts):
            shutil.chown(path, 65534)
        (folder / "dovecot.conf").write_text(f"""
base_dir = {folder}/run
state_dir = {folder}/run
log_path = {self.log}
protocols = imap lmtp
listen = 127.0.0.1
ssl = no
mail_location = maildir:~/Maildir
passdb {{
  driver = static
  args = password=x
}}
userdb {{
  driver = static
  args = uid=65534 gid=65534 home={folder}/homes/%n
}}
service imap-login {{
  inet_listener imap {{
    port = {self.imap}
  }}
}}
service lmtp {{
  inet_listener lmtp {{
    port = {self.lmtp}
  }}
}}
{settings}
!include {scripts}/dovecot-2.3.conf
""")
        self.process = subprocess.Popen(
            as_installed(folder, f"dovecot -F -c {folder}/dovecot.conf")
        )
        wait_for(lambda: is_listening(self.imap) or self.process.poll(), "Dovecot")

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait(30)
