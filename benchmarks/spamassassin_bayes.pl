# SpamAssassin's Bayes plugin without its rules, for peers.py. Argument: the database's folder.
# Reads lines of "score|spam|ham MESSAGE-IN-HEX" and answers each with one line.
use strict;
use warnings;
use IO::Handle;
use List::Util 'first';
use Mail::SpamAssassin;
use Mail::SpamAssassin::PerMsgStatus;

my ($home) = @ARGV;
my @settings = ("bayes_path $home/bayes", 'bayes_auto_learn 0', 'bayes_auto_expire 0');
my $assassin = Mail::SpamAssassin->new({
    userstate_dir    => $home,
    post_config_text => join("\n", @settings, ''),
    local_tests_only => 1,
    dont_copy_prefs  => 1,
});
$assassin->init(1);
$assassin->init_learner({ wait_for_lock => 1 });
my $bayes = first { ref eq 'Mail::SpamAssassin::Plugin::Bayes' } @{ $assassin->{plugins}{plugins} };

sub score {
    my ($message) = @_;
    my $status = Mail::SpamAssassin::PerMsgStatus->new($assassin, $message);
    $status->extract_message_metadata;
    my $probability = $bayes->scan($status, $message);
    $status->finish;
    return $probability // 0.5;
}

sub learn {
    my ($message, $label) = @_;
    $assassin->learn($message, undef, $label eq 'spam', 0)->finish;
    return 'learned';
}

STDOUT->autoflush;
while (<STDIN>) {
    my ($request, $hex) = split;
    my $message = $assassin->parse(pack 'H*', $hex // '');
    print $request eq 'score' ? score($message) : learn($message, $request), "\n";
    $message->finish;
}
$assassin->finish_learner;
