"""MovieLens 1M. A sample is `user.value() + movie.value() + [[2 * stars - 5]]`."""

import functools
import io
import os
import random
import re
import string
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, TypeVar

from sampan._base import files
from sampan._base.checks import Reader
from sampan._errors import FormatError
from sampan._graph.display import printable
from sampan.dataset import _archives, common
from sampan.dataset._samples import SHARD_SAMPLES

__all__ = [
    "MovieInfo",
    "UserInfo",
    "age_table",
    "convert",
    "fetch",
    "get_movie_title_dict",
    "max_job_id",
    "max_movie_id",
    "max_user_id",
    "movie_categories",
    "movie_info",
    "test",
    "train",
    "user_info",
]

URL = "https://files.grouplens.org/datasets/movielens/ml-1m.zip"
MD5 = "c4d9eecfca2ab87c1945afe126590906"

age_table = [1, 18, 25, 35, 45, 50, 56]

_T = TypeVar("_T")
_ASCII_LOWER = str.maketrans(string.ascii_uppercase, string.ascii_lowercase)


class MovieInfo:
    """A film's id, its list of genres, and its title without the year."""

    def __init__(self, index: int | str, categories: list[str], title: str) -> None:
        self.index = int(index)
        self.categories = categories
        self.title = title

    def value(self) -> list[Any]:
        """Return `[id, genre ids, title word ids]`."""
        return _movie_value(self, _catalogue())

    def __repr__(self) -> str:
        title = printable(self.title)
        return f"<MovieInfo id({self.index}), title({title}), categories({self.categories})>"


class UserInfo:
    """A user's id, gender ("M" or "F"), age (kept as a position in `age_table`) and job."""

    def __init__(self, index: int | str, gender: str, age: int | str, job_id: int | str) -> None:
        self.index = int(index)
        self.is_male = {"M": True, "F": False}[gender.upper()]
        self.age = age_table.index(int(age))
        self.job_id = int(job_id)

    def value(self) -> list[int]:
        """Return `[id, 0 if male else 1, age, job]`."""
        return [self.index, int(not self.is_male), self.age, self.job_id]

    def __repr__(self) -> str:
        gender, age = "M" if self.is_male else "F", age_table[self.age]
        return f"<UserInfo id({self.index}), gender({gender}), age({age}), job({self.job_id})>"


class _Catalogue(NamedTuple):
    path: str
    movies: dict[int, MovieInfo]
    users: dict[int, UserInfo]
    genres: dict[str, int]
    title_words: dict[str, int]


def _title_words(movie: MovieInfo) -> list[str]:
    return _archives.words(movie.title.translate(_ASCII_LOWER))


def _movie_value(movie: MovieInfo, catalogue: _Catalogue) -> list[Any]:
    genres = [catalogue.genres[genre] for genre in movie.categories]
    return [movie.index, genres, [catalogue.title_words[word] for word in _title_words(movie)]]


def _records(path: str, name: str, form: str, make: Callable[..., _T]) -> Iterator[_T]:
    data = _archives.read(path, name).removeprefix(b"\xef\xbb\xbf")
    for number, line in enumerate(io.TextIOWrapper(io.BytesIO(data), "latin-1"), 1):
        if line := line.strip():
            try:
                yield make(*line.split("::"))
            except (TypeError, ValueError, KeyError):
                raise FormatError(
                    f"{path}: {name}, line {number}: expected {form}, got {line[:80]!r}"
                ) from None


def _movie(index: str, title: str, genres: str) -> MovieInfo:
    return MovieInfo(index, genres.split("|"), re.sub(r"\(\d+\)\s*$", "", title))


def _user(index: str, gender: str, age: str, job: str, _postcode: str) -> UserInfo:
    return UserInfo(index, gender, age, job)


def _catalogue() -> _Catalogue:
    return _load_catalogue(os.fspath(common.DATA_HOME), URL, MD5)


@functools.lru_cache(maxsize=1)
def _load_catalogue(_home: str, url: str, md5: str) -> _Catalogue:
    path = common.download(url, "movielens", md5)
    movies = list(_records(path, "movies.dat", "ID::Title (year)::Genres", _movie))
    users = _records(path, "users.dat", "ID::M or F::age code::job::postcode", _user)
    genres = sorted({genre for movie in movies for genre in movie.categories})
    words = sorted({word for movie in movies for word in _title_words(movie)})
    return _Catalogue(
        path,
        {movie.index: movie for movie in movies},
        {user.index: user for user in users},
        {genre: index for index, genre in enumerate(genres)},
        {word: index for index, word in enumerate(words)},
    )


def _reader(is_test: bool, rand_seed: int, test_ratio: float) -> Reader:
    catalogue = _catalogue()
    films = {index: _movie_value(movie, catalogue) for index, movie in catalogue.movies.items()}

    def sample(user: str, movie: str, stars: str, _time: str) -> list[Any]:
        index, genres, title = films[int(movie)]
        rating = float(stars) * 2 - 5
        return [*catalogue.users[int(user)].value(), index, genres[:], title[:], [rating]]

    def samples() -> Iterator[list[Any]]:
        generator = random.Random(rand_seed)
        form = "user::movie::stars::time, of a listed user and movie"
        for rating in _records(catalogue.path, "ratings.dat", form, sample):
            if (generator.random() < test_ratio) == is_test:
                yield rating

    return samples


def train(rand_seed: int = 0, test_ratio: float = 0.1) -> Reader:
    """Return a reader of the ratings that `test` leaves, given the same arguments."""
    return _reader(False, rand_seed, test_ratio)


def test(rand_seed: int = 0, test_ratio: float = 0.1) -> Reader:
    """Return a reader of a random share of the ratings."""
    return _reader(True, rand_seed, test_ratio)


def movie_info() -> dict[int, MovieInfo]:
    """Return the films by id."""
    return _catalogue().movies


def user_info() -> dict[int, UserInfo]:
    """Return the users by id."""
    return _catalogue().users


def movie_categories() -> dict[str, int]:
    """Return the genres' ids, in alphabetical order."""
    return _catalogue().genres


def get_movie_title_dict() -> dict[str, int]:
    """Return the ids of the titles' lower-case words, in alphabetical order."""
    return _catalogue().title_words


def max_movie_id() -> int:
    """Return the largest id of a film."""
    return max(movie_info())


def max_user_id() -> int:
    """Return the largest id of a user."""
    return max(user_info())


def max_job_id() -> int:
    """Return the largest id of a job."""
    return max(user.job_id for user in user_info().values())


def fetch() -> None:
    """Download the archive."""
    common.download(URL, "movielens", MD5)


def convert(path: files.Path) -> None:
    """Write the shards `movielens_train-*` and `movielens_test-*` in a folder."""
    common.convert(path, train(), SHARD_SAMPLES, "movielens_train")
    common.convert(path, test(), SHARD_SAMPLES, "movielens_test")
