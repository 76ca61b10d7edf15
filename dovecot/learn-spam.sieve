# Runs when a user moves, copies or uploads mail into Junk.
require ["vnd.dovecot.pipe", "copy", "imapsieve", "environment", "variables"];

if environment :matches "imap.user" "*" {
  pipe :copy "postsift-learn" ["spam", "${1}"];
}
