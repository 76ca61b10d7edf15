"""Knows programs and disk images by their names, types and first bytes."""

import re
from collections.abc import Iterable

from postsift.engine.mail.attachments.found import Attachment, File, Hazard, ending_of
from postsift.engine.mail.attachments.kinds import kind_by_content

_PROGRAMS = frozenset(
    (
        "appinstaller application appx appxbundle cpl exe hta jse lnk msc msi msix msixbundle msp "
        "pif scf scr vbe vbs wsf wsh xll"
    ).split()
)
# These run at a click too, but they are also the everyday contents of a source tree.
_TOOLS = frozenset("apk bat chm cmd com jar js ps1 reg".split())
_PROGRAM_TYPE = re.compile(
    r"application/(?:x-)?(?:msdownload|msdos-program|dosexec|executable|msi|ms-shortcut|hta|"
    r"vnd\.microsoft\.portable-executable)"
)
_DISK_IMAGES = frozenset("daa dmg iso udf vhd vhdx vmdk".split())
_MACRO_DOCUMENTS = frozenset("docm dotm potm ppam ppsm pptm xlam xlsm xltm".split())
_COMPRESSED = re.compile(r"(?:\.(?:gz|bz2?|xz|zst|lz4?|lzma|z)){1,5}$", re.IGNORECASE)
_DECOY = re.compile(r"(?:\.(?:pdf|docx?|xlsx?|pptx?|txt|rtf|jpe?g|png|mp[34])\s*|\s{4})\.\w+$")
_SOURCES = frozenset(
    (
        "c cc cfg conf cpp cs csproj css go gradle h hpp java json jsx kt md php pl properties py "
        "r rb rs sh sln sql swift tcl toml ts tsx v vhdl vue yaml yml"
    ).split()
)
_PAGE_FOLDER = re.compile(r"[_-](?:files|Dateien|fichiers|archivos|arquivos|bestanden)/")
_BUILD_FILES = ("makefile", "cmakelists.txt", "configure", "pom.xml", "package.json", "gradlew")
_LIBRARY = re.compile(r"\.(?:dll|dylib|node|pyd|so(?:\.\d+){0,4})$")

_SHORTCUT = b"L\0\0\0\x01\x14\x02\0\0\0\0\0\xc0\0\0\0\0\0\0F"
# ELF, but for object files and core dumps; and Mach-O.
_UNIX_PROGRAM = re.compile(
    rb"\x7fELF(?!.{12}(?:[\x01\x04]\0|\0[\x01\x04]))|[\xce\xcf]\xfa\xed\xfe", re.DOTALL
)
_DISK_IMAGE = re.compile(rb"vhdxfile|conectix\0|.{32769}(?:CD001|BEA01)", re.DOTALL)
# Squashfs, U-Boot, Android, a device tree, UBI, EROFS and ext: no desktop mounts them at a click.
_FIRMWARE = re.compile(
    rb"hsqs|\x27\x05\x19\x56|ANDROID!|\xd0\x0d\xfe\xed|UBI#|.{1024}\xe2\xe1\xf5\xe0|.{1080}S\xef",
    re.DOTALL,
)


def unpacked_name(name: str) -> str:
    return _COMPRESSED.sub("", name.rstrip(". "))


def is_project(names: Iterable[str]) -> bool:
    """Whether an archive with these files is a source tree, a web site or a saved page."""
    signs = 0
    for name in names:
        ending, base = ending_of(name), name.rpartition("/")[2].lower()
        is_sure = base in _BUILD_FILES or bool(_PAGE_FOLDER.search(name))
        signs += 2 if is_sure else ending in _SOURCES or base == "index.html"
        if signs >= 2:
            return True
    return False


def hazard_of(file: File) -> Hazard | None:
    name = unpacked_name(file.name[-300:]).lower()
    ending, head = ending_of(name), file.data
    if why := _why_a_program(file, name, ending):
        return Hazard("program", file.name, why)
    if _DISK_IMAGE.match(head) or _is_named_as_disk_image(file, ending):
        return Hazard("disk-image", file.name, "is a disk image")
    # The reader of an Office file knows better.
    if ending in _MACRO_DOCUMENTS and head and head[:2] != b"PK":
        return Hazard("macros", file.name, "is named as a document with macros")
    return None


def hazards_by_name(attachments: list[Attachment]) -> list[Hazard]:
    """For mail of which only the names are kept."""
    in_project = is_project(name for name, _ in attachments)
    files = (File(name, kind, b"", in_project and "/" in name) for name, kind in attachments)
    return list(filter(None, map(hazard_of, files)))


def _why_a_program(file: File, name: str, ending: str) -> str:
    head = file.data
    if ending in _PROGRAMS or _PROGRAM_TYPE.fullmatch(file.media_type):
        return "is a program"
    if ending in _TOOLS and (_DECOY.search(name) or _is_loose_tool(file, name, ending)):
        return "is a program"
    if head.startswith(_SHORTCUT):
        return "is a Windows shortcut, by its first bytes"
    is_library = bool(_LIBRARY.search(name))
    if _is_windows_program(head) and not (is_library and file.in_project):
        return "is a Windows program, by its first bytes"
    if _UNIX_PROGRAM.match(head) and not (is_library or file.in_project):
        return "is a Linux or macOS program, by its first bytes"
    return ""


def _is_windows_program(head: bytes) -> bool:
    """A text may begin with MZ too, but has no PE signature, nor the zeros of a DOS header."""
    signature = int.from_bytes(head[60:64], "little")
    return head[:2] == b"MZ" and (head.startswith(b"PE\0\0", signature) or head.count(0, 0, 24) > 5)


def _is_loose_tool(file: File, name: str, ending: str) -> bool:
    # A forwarded message is named after its subject, and other files after a host or an address.
    if file.in_project or file.media_type == "message/rfc822":
        return False
    stem = name.rpartition("/")[2].removesuffix(".com")
    return ending != "com" or not ("@" in stem or "." in stem)


def _is_named_as_disk_image(file: File, ending: str) -> bool:
    head = file.data
    if ending == "img":
        is_other = _FIRMWARE.match(head) or kind_by_content(head) in ("pictures", "compressed")
        return bool(head) and not (is_other or file.in_project)
    if ending == "vhd":  # also the source code of hardware
        return b"\0" in head
    return ending in _DISK_IMAGES and not file.in_project
