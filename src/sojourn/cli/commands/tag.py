"""`sojourn tag train` and `sojourn tag apply`."""

from pathlib import Path
from typing import Annotated, Literal

from typer import Argument, Option, Typer, echo

from sojourn.cli import outputs

tag = Typer(no_args_is_help=True, help="Train a part-of-speech tagger, and tag text with it.")


@tag.command()
def train(
    treebanks: Annotated[
        list[Path], Argument(metavar="TREEBANK...", help="CoNLL-U, word/TAG, or a word and its tag a line.")
    ],
    output: Annotated[Path, Option("--output", "-o", metavar="TAGGER", help="Save the tagger here.")],
    column: Annotated[
        Literal["upos", "xpos"], Option(case_sensitive=False, help="The CoNLL-U column of the tags.")
    ] = "upos",
) -> None:
    """Learn a tagger from tagged corpora, which may be compressed."""
    outputs.check(output, reads=treebanks)

    from sojourn.files.treebank import read_tagged
    from sojourn.tasks.tagging import Tagger

    sentences = [sentence for path in treebanks for sentence in read_tagged(path, column)]
    tagger = Tagger.fit(sentences, column)
    tagger.save(output)
    echo(
        f"{len(sentences):,} sentences, {sum(map(len, sentences)):,} words "
        f"({len(tagger.lexicon.rows):,} different), {len(tagger.tags)} tags",
        err=True,
    )


@tag.command()
def apply(
    tagger_path: Annotated[Path, Argument(metavar="TAGGER", help="A file from `sojourn tag train`.")],
    text: Annotated[
        str,
        Argument(metavar="TEXT", help="A corpus, or plain text with a sentence a line; - is standard input."),
    ],
    output: Annotated[
        Path | None,
        Option("--output", "-o", metavar="FILE", help="Write CoNLL-U here, not to standard output."),
    ] = None,
    at_spaces: Annotated[
        bool, Option("--split-at-spaces", help="Cut plain text into words at its spaces and nowhere else.")
    ] = False,
) -> None:
    """Tag each word, and write CoNLL-U. If the words had tags, say how many agree."""
    output = outputs.destination(output, reads=[text, tagger_path])

    from sojourn.common.arrays import batches
    from sojourn.files.conllu import NO_VALUE
    from sojourn.files.treebank import read_sentences, writing
    from sojourn.tasks.tagging.tagger import WORDS_AT_ONCE, Tagger

    tagger = Tagger.load(tagger_path)
    known_tags = {tag for tag in tagger.tags if tag not in tagger.lexicon.rows}
    sentences = read_sentences(text, tagger.column, str.split if at_spaces else tagger.split, known_tags)
    n_words = n_given = n_same = 0
    with writing(output) as file:
        for batch in batches(sentences, WORDS_AT_ONCE):
            for sentence, tags in zip(batch, tagger.tag(sentence.words for sentence in batch), strict=True):
                given = sentence.tags(tagger.column)
                n_words += len(tags)
                n_given += len(tags) - given.count(NO_VALUE)
                n_same += sum(map(str.__eq__, given, tags))
                sentence.set_tags(tagger.column, tags)
                file.write(str(sentence).encode())
    agreement = (
        f"; {n_same:,} of the {n_given:,} given tags agree ({n_same / n_given:.2%})" if n_given else ""
    )
    echo(f"{n_words:,} words tagged{agreement}", err=True)
