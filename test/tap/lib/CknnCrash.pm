package CknnCrash;

# Killing a backend in the middle of a workload.

use strict;
use warnings;

use CknnTest qw(start_node wait_until);
use Exporter qw(import);
use IPC::Run;
use PostgreSQL::Test::Utils;
use Time::HiRes qw(sleep);

our @EXPORT_OK = qw(start_crashing_node crash_during);

# With so few buffers, some pages reach the disk before a crash and some do not.
sub start_crashing_node
{
	my ($name) = @_;
	my $node = start_node($name, conf => <<~'CONF');
		restart_after_crash = on
		shared_buffers = 1MB
		wal_level = replica
		CONF

	# Polls from within, since a new connection for each look would miss short phases.
	# It commits, since one snapshot would leave VACUUM no rows to remove.
	$node->safe_psql('postgres', <<~'SQL');
		CREATE PROCEDURE await(query text, OUT pid int) LANGUAGE plpgsql AS $$
		BEGIN
		    WHILE pid IS NULL LOOP
		        PERFORM pg_sleep(0.001);
		        COMMIT;
		        EXECUTE query INTO pid;
		    END LOOP;
		END $$;
		SQL
	return $node;
}

sub script_option
{
	my ($node, $number, $script) = @_;
	my $file = $node->basedir . "/script$number.sql";

	unlink $file;
	append_to_file($file, $script =~ s/^\s+//gmr);
	return "--file=$file";
}

# A workload has pgbench scripts, a number of clients, and where to find the one to kill.
# Waits for recovery, and returns what the server logged since the workload began.
sub crash_during
{
	my ($node, $workload) = @_;
	my $timeout = $PostgreSQL::Test::Utils::timeout_default;
	my @scripts = @{ $workload->{scripts} };
	my $log_offset = -s $node->logfile;
	my $output;
	my $pgbench = IPC::Run::start(
		[ 'pgbench', '--no-vacuum', "--client=$workload->{clients}", "--time=$timeout",
			(map { script_option($node, $_, $scripts[$_]) } keys @scripts),
			$node->connstr('postgres') ],
		'>&', \$output);
	my $pid = $node->safe_psql('postgres',
		"SET statement_timeout = '${timeout}s';
		 SELECT pg_sleep(random() * 0.3);
		 CALL await(\$\$SELECT pid FROM $workload->{victim}\$\$, NULL)") =~ s/\s//gr;

	sleep(rand 0.01);
	kill 'KILL', $pid or die "could not kill backend $pid: $!\n";
	$pgbench->finish;
	$node->wait_for_log(qr/\(PID $pid\) was terminated by signal 9.*ready to accept/s,
		$log_offset);
	wait_until($node, 'SELECT true');
	return slurp_file($node->logfile, $log_offset);
}

1;
