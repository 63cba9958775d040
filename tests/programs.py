"""Small programs in other languages, for the tests of `method: command`."""

import time

import psutil

# This joins the columns whose correlation exceeds a threshold.
SEARCH = r"""
require "./lib/correlation.pl";
my ($table, $graph, $threshold) = @ARGV;
open my $in, "<", $table or die;
chomp(my ($header, @rows) = <$in>);
my @names = split /,/, $header;
my @columns = map { my $i = $_; [map { (split /,/)[$i] } @rows] } 0 .. $#names;
warn "first row: $rows[0]\n", "key: $ENV{LAB_PASS}\n";
open my $out, ">", $graph or die;
print $out "source,target,mark\n";
for my $i (0 .. $#names) { for my $j ($i + 1 .. $#names) {
    print $out "$names[$i],$names[$j],---\n" if abs(correlation($columns[$i], $columns[$j])) > $threshold;
} }
"""
LIBRARY = r"""
sub correlation {
    my ($x, $y) = @_;
    my ($n, $sx, $sy, $xx, $yy, $xy) = scalar @$x;
    for (0 .. $n - 1) {
        $sx += $$x[$_]; $sy += $$y[$_]; $xx += $$x[$_] ** 2; $yy += $$y[$_] ** 2; $xy += $$x[$_] * $$y[$_];
    }
    ($n * $xy - $sx * $sy) / sqrt(($n * $xx - $sx ** 2) * ($n * $yy - $sy ** 2));
}
1;
"""


def write_search(folder, written="", **keys):
    """Write the Perl program to a folder, and return an entry that names it under the prefix `written`."""
    (folder / "lib").mkdir(parents=True, exist_ok=True)
    (folder / "search.pl").write_text(SEARCH)
    (folder / "lib" / "correlation.pl").write_text(LIBRARY)
    run = f"perl {written}search.pl {{table}} {{graph}} {{threshold}}"
    return {"method": "command", "run": run, "files": [f"{written}lib"], "threshold": 0.4, **keys}


def shell(script, *arguments):
    """Return a command that runs a line of `sh`, with the table as $1 and the graph as $2."""
    return ["sh", "-c", script, "sh", "{table}", "{graph}", *arguments]


def is_alive(pid):
    """Return whether a process still runs after the moment that a killed one needs to end."""
    for _ in range(100):
        try:
            if psutil.Process(int(pid)).status() == psutil.STATUS_ZOMBIE:
                return False
        except psutil.NoSuchProcess:
            return False
        time.sleep(0.05)
    return True
