# Serves form.html in the guest, whose Perl has no HTTP library. Each request's
# path is added to /run/requests, and what was sent is left in /run/sent.
use strict;
use IO::Socket::INET;

$SIG{CHLD} = 'IGNORE';
my $listener = IO::Socket::INET->new(LocalAddr => '127.0.0.1:8000', Listen => 16, ReuseAddr => 1) or die $!;
exit if fork;

sub save {
	my ($mode, $path, $text) = @_;
	open my $file, $mode, $path or die $!;
	print $file $text;
}

while (1) {
	my $client = $listener->accept or next;
	next if fork; # a browser opens connections that it never uses
	my $head = do { local $/ = "\r\n\r\n"; <$client> } or exit;
	my ($path) = $head =~ /^\S+ (\S+)/;
	my $page = $path =~ m{^/form} ? `cat /root/form.html` : '<body style="background: rgb(0, 160, 0)"><h1>Thank you</h1>';
	if ($head =~ /^Content-Length: (\d+)/mi) {
		read $client, my $sent, $1;
		save '>', '/run/sent', $sent =~ s/\r//gr;
	}
	save '>>', '/run/requests', "$path\n";
	print $client "HTTP/1.0 200 OK\r\nContent-Type: text/html\r\n\r\n$page";
	exit;
}
