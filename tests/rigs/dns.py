"""Name servers on loopback, and signatures by Perl's Mail::DKIM, which shares no code with ours."""

import base64
import shutil
import socket
import subprocess
import threading

import dns.message
import dns.rcode
import dns.rdatatype
import dns.rrset

from tests.rigs.common import free_port, is_listening, require, wait_for

_SIGN = r"""
use Mail::DKIM::Signer; use Mail::DKIM::ARC::Signer; use Mail::DKIM::TextWrap;
my ($kind, $key, $domain, $method, $algorithm, $length) = @ARGV;
my %common = (Domain => $domain, Selector => 's1', KeyFile => $key, Algorithm => $algorithm);
my $signer = $kind eq 'arc'
  ? Mail::DKIM::ARC::Signer->new(%common, Chain => 'ar', SrvId => $domain)
  : Mail::DKIM::Signer->new(%common, Policy => sub {
      my $signature = Mail::DKIM::Signature->new(%common, Method => $method,
        Headers => $_[0]->headers);
      $signature->body_count($length) if $length;
      $_[0]->add_signature($signature); return });
$signer->load(*STDIN);
print $kind eq 'arc' ? join("\r\n", $signer->as_strings) : $signer->signature->as_string, "\r\n";
"""
_VERIFY = r"""
use Mail::DKIM::Verifier; use Net::DNS;
Mail::DKIM::DNS::resolver(Net::DNS::Resolver->new(nameservers => ['127.0.0.1'], port => $ARGV[0]));
my $verifier = Mail::DKIM::Verifier->new;
$verifier->load(*STDIN);
print $verifier->result;
"""


class Dns:
    """Every domain in `signing` publishes the same key under the selector s1."""

    def __init__(self, folder, texts, addresses, signing, options=()):
        program = require(shutil.which("dnsmasq"), "dnsmasq")
        self.key, self.port, self.log = folder / "dkim.pem", free_port(), folder / "dns.log"
        subprocess.run(["openssl", "genrsa", "-traditional", "-out", self.key, "2048"], check=True)
        export = ["openssl", "rsa", "-in", self.key, "-pubout", "-outform", "DER"]
        public = base64.b64encode(subprocess.run(export, capture_output=True).stdout).decode()
        key = f'v=DKIM1; k=rsa; p={public[:200]}","{public[200:]}'
        texts = texts | {f"s1._domainkey.{domain}": key for domain in signing}
        lines = [f'txt-record={name},"{text}"' for name, text in texts.items()]
        lines += [f"host-record={name},{address}" for name, address in addresses.items()]
        # With no upstream server it refuses names outside its zones, such as .broken.
        lines += ["no-resolv", "no-hosts", "local=/test/org/com/net/invalid/", "local-ttl=300"]
        lines += ["listen-address=127.0.0.1", "bind-interfaces", f"port={self.port}", "pid-file="]
        (folder / "dnsmasq.conf").write_text("\n".join([*lines, *options, "log-queries", ""]))
        with self.log.open("wb") as log:
            self.process = subprocess.Popen([program, "-d", f"-C{folder}/dnsmasq.conf"], stderr=log)
        wait_for(lambda: is_listening(self.port), "dnsmasq")
        self.policy = f'\n[dns]\nservers = ["127.0.0.1:{self.port}"]\n'

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.terminate()
        self.process.wait()

    def sign(
        self, raw, domain, method="relaxed/relaxed", algorithm="rsa-sha256", length=0, kind="dkim"
    ):
        command = ["perl", "-e", _SIGN, kind, self.key, domain, method, algorithm, str(length)]
        return subprocess.run(command, input=raw, stdout=subprocess.PIPE, check=True).stdout + raw

    def verify(self, raw):
        command = ["perl", "-e", _VERIFY, str(self.port)]
        raw = raw.replace(b"\r\n", b"\n").replace(b"\n", b"\r\n")
        return subprocess.run(command, input=raw, capture_output=True, check=True).stdout.decode()


class Zone:
    """A name server in a thread, whose records and faults a test changes as it goes.

    `records` maps a name to its TXT values, or to its addresses. `delays` gives the seconds before
    each answer about a name, where None drops the question. Names in `failing` get SERVFAIL.
    """

    def __init__(self, records=(), address=("127.0.0.1", 0)):
        self.records, self.delays, self.failing = dict(records), {}, set()
        self.asked, self.is_silent = [], False
        self._socket = socket.socket(type=socket.SOCK_DGRAM)
        self._socket.bind(address)
        self.server = "{}:{}".format(*self._socket.getsockname())
        self.policy = f'\n[dns]\nservers = ["{self.server}"]\n'
        self._threads = [threading.Thread(target=self._serve, daemon=True)]
        self._threads[0].start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self._socket.sendto(b"", self._socket.getsockname())
        self._threads[0].join()
        for timer in self._threads[1:]:
            timer.cancel()
            timer.join()
        self._socket.close()

    def _serve(self):
        while (received := self._socket.recvfrom(4096))[0]:
            query = dns.message.from_wire(received[0])
            name = query.question[0].name.to_text(omit_final_dot=True)
            self.asked.append(name)
            delay = self.delays[name].pop(0) if self.delays.get(name) else 0
            if not self.is_silent and delay is not None:
                reply = self._answer(query, name).to_wire(max_size=65535, want_shuffle=False)
                self._threads.append(
                    threading.Timer(delay, self._socket.sendto, (reply, received[1]))
                )
                self._threads[-1].start()

    def _answer(self, query, name):
        response = dns.message.make_response(query, recursion_available=True)
        kind = dns.rdatatype.to_text(query.question[0].rdtype)
        values = self.records.get(name, [])
        values = [values] if isinstance(values, str) else values
        values = [v for v in values if ("A" if v.replace(".", "").isdigit() else "TXT") == kind]
        if name in self.failing:
            response.set_rcode(dns.rcode.SERVFAIL)
        elif name not in self.records:
            response.set_rcode(dns.rcode.NXDOMAIN)
        elif values:
            texts = values if kind == "A" else map(_character_strings, values)
            response.answer.append(dns.rrset.from_text(f"{name}.", 300, "IN", kind, *texts))
        return response


def _character_strings(text):
    escaped = [f"\\{byte:03}" for byte in text.encode("latin-1")]
    return " ".join(f'"{"".join(escaped[at : at + 255])}"' for at in range(0, len(text) or 1, 255))
