# Runs when a user moves or copies mail out of Junk, and when a client uploads mail (APPEND).
require ["vnd.dovecot.pipe", "copy", "imapsieve", "environment", "variables", "ihave"];

if environment :matches "imap.user" "*" {
  set "user" "${1}";
}
if environment :matches "imap.mailbox" "*" {
  set "folder" "${1}";
}

# Some clients move mail by uploading a copy, which does not say where it was. But mail that
# postsift tagged was in Junk, and mail that comes back to INBOX may have been put there by mistake.
if environment :is "imap.cause" "APPEND" {
  if not header :contains "X-Spam-Status" "version=postsift" {
    stop;
  }
  if not header :is "X-Spam-Flag" "YES" {
    if string :is "${folder}" "INBOX" {
      pipe :copy "postsift-learn" ["forget", "${user}"];
    }
    stop;
  }
}

# Deleting spam does not make it ham.
if ihave "special-use" {
  if anyof (specialuse_exists "${folder}" "\\Trash", specialuse_exists "${folder}" "\\Junk") {
    stop;
  }
}
# Clients that make a trash folder of their own seldom mark it, so it is also known by a part of its
# name. Only ASCII letters match in either case, which is why some words lack their first letter.
if anyof (
  string :comparator "i;ascii-casemap" :matches ".${folder}." [
    "*.Junk*", "*/Junk*", "*.Spam*", "*/Spam*", "*.Bin.*", "*/Bin.*", "*.Kuka.*", "*/Kuka.*"
  ],
  string :comparator "i;ascii-casemap" :contains "${folder}" [
    # Other folders for spam
    "indésirable", "no deseado", "indesiderat", "ongewenst", "迷惑", "Спам",
    # Germanic languages
    "trash", "deleted", "recycle", "rubbish", "wastebasket", "garbage", "papierkorb", "gelöscht",
    "geloescht", "müll", "mistkübel", "prullen", "prullemand", "verwijderd", "jiskefet", "asblik",
    "geskrap", "papperskorg", "borttag", "skräp", "papirkurv", "papirkorg", "slettet", "slettede",
    "sletta", "søppel", "skrald", "rusl", "eytt",
    # Romance languages
    "corbeille", "poubelle", "supprimé", "papelera", "basura", "eliminad", "borrad", "paperera",
    "suprimit", "cestino", "eliminat", "lixeira", "lixo", "excluíd", "apagad", "reciclagem",
    "gunoi", "șterse", "şterse",
    # Slavic and Baltic languages
    "kosz", "usunięt", "koš", "odstraněn", "odstránen", "smazan", "smeće", "smeti", "otpad",
    "izbrisan", "obrisan", "орзина", "даленн", "далённ", "ошик", "мітник", "идален", "метніца",
    "ыдален", "ошче", "зтрит", "меће", "тпад", "збриш", "збрис", "орпа", "iukšl", "pašalint",
    "ištrint", "miskaste", "atkritne", "izdzēst",
    # Other languages of Europe
    "roskakori", "poistetut", "prügi", "kustutatud", "törölt", "lomtár", "szemetes", "άδος",
    "ιαγραμμέν", "ιαγεγραμμέν", "πορρίμματα", "öp kutusu", "Çöp", "çöp", "silinmiş", "silinen",
    "zibil", "kosh", "të fshir", "zakarrontzi", "ezabatu", "sbwriel", "dileu", "bruscar", "scriosta",
    "sgudal", "lastez", "skart", "rubujo",
    # Languages of Asia and Africa
    "ゴミ箱", "ごみ箱", "削除", "删除", "刪除", "垃圾", "废纸", "廢紙", "废件", "回收", "휴지통", "지운",
    "삭제", "thùng rác", "đã xóa", "đã xoá", "ถังขยะ", "ที่ถูกลบ", "sampah", "dihapus", "terhapus",
    "dipadam", "tinanggal", "مهملات", "محذوف", "زباله", "حذف", "ردی", "אשפה", "נמחק", "ट्रैश", "कचरा",
    "रद्दी", "हटाए", "ট্র্যাশ", "আবর্জনা", "குப்பை", "ట్రాష్", "ნაგავი", "ურნა", "ղբարկղ", "ղբաման",
    "ебет", "ойылған", "tupio", "takataka", "futwa", "መጣያ"
  ]
) {
  stop;
}
pipe :copy "postsift-learn" ["ham", "${user}"];
