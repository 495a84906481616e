"""The parts of the standard library that took and gave a `str` where they now have `bytes`.

Those that open files are in `standard_library`, and the methods of objects that the library makes
by itself are in `attributes`.
"""

import functools
from collections.abc import Callable, Iterator, MutableMapping
from typing import Any

from sampan.legacy._python2 import files, operators, strings
from sampan.legacy._python2.strings import from_bytes, over_bytes, to_bytes

Names = dict[str, Any]


def functions(names: str = "") -> Callable[[Any], Names]:
    """Adapt some of a module's functions, or else all of them."""

    def changes(module: Any) -> Names:
        public = [n for n, f in vars(module).items() if n[0] != "_" and _is_function(f)]
        return {name: over_bytes(getattr(module, name)) for name in names.split() or public}

    return changes


def _is_function(value: Any) -> bool:
    return callable(value) and not isinstance(value, type)


class _OverBytes:
    """An object whose methods take and give bytes, such as a hash or a compressor."""

    def __init__(self, make: Callable[..., Any], *arguments: Any, **keywords: Any) -> None:
        self._object = over_bytes(make)(*arguments, **keywords)

    def __getattr__(self, name: str) -> Any:
        value = getattr(self._object, name)
        if name == "copy":
            return functools.partial(_OverBytes, value)
        return over_bytes(value) if callable(value) else from_bytes(value)


def _objects(module: Any, names: str) -> Names:
    return {name: functools.partial(_OverBytes, getattr(module, name)) for name in names.split()}


def _made_by(kind: Any, make: Callable[..., Any]) -> Any:
    """Return what stands for a class in `isinstance` and as a base, but whose call is `make`."""

    class Meta(type):
        def __call__(cls, *arguments: Any, **keywords: Any) -> Any:
            return (make if cls is stand_in else super().__call__)(*arguments, **keywords)

        def __instancecheck__(cls, value: object) -> bool:
            return isinstance(value, kind) if cls is stand_in else super().__instancecheck__(value)

    stand_in = Meta(kind.__name__, (kind,), {})
    return stand_in


def _signed(checksum: Callable[..., int]) -> Callable[..., int]:
    # Programs hash words with these, so the sign decides which row of a table a word has.
    return lambda data, *start: (checksum(to_bytes(data), *start) ^ 2**31) - 2**31


def _aifc(module: Any) -> Names:
    def open_sound(*arguments: Any) -> Any:
        sound = module.open(*arguments)
        kind = type(sound)
        names = [n for n in ("getcompname", "getcomptype", "setcomptype") if hasattr(kind, n)]
        methods = {name: over_bytes(getattr(kind, name)) for name in names} | {
            "getparams": lambda self: tuple(map(from_bytes, kind.getparams(self))),
            "setparams": lambda self, params: kind.setparams(self, tuple(map(to_bytes, params))),
        }
        sound.__class__ = type(kind.__name__, (kind,), methods)
        return sound

    return {"open": open_sound, "openfp": open_sound}


def _array(module: Any) -> Names:
    def make(typecode: str, initializer: Any = ()) -> Any:
        return module.array(typecode, initializer if typecode == "u" else to_bytes(initializer))

    return {"array": _made_by(module.array, make)}


def _base64(module: Any) -> Names:
    codes = ("b16", "b32", "b64", "standard_b64", "urlsafe_b64")
    return {
        **functions(" ".join(f"{code}decode {code}encode" for code in codes))(module),
        "decodestring": over_bytes(module.decodebytes),
        "encodestring": over_bytes(module.encodebytes),
    }


def _bz2(module: Any) -> Names:
    return {
        **functions("compress decompress")(module),
        **_objects(module, "BZ2Compressor BZ2Decompressor"),
        "BZ2File": files.opening(module.BZ2File),
    }


def _codecs(module: Any) -> Names:
    def giving_bytes(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda *arguments: tuple(map(from_bytes, function(*arguments)))

    def taking_bytes(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda data, *rest: giving_bytes(function)(to_bytes(data), *rest)

    def encoder(encoding: str) -> Callable[..., Any]:
        return lambda text, errors="strict": (strings.encode(text, encoding, errors), len(text))

    def lookup(encoding: str) -> Any:
        codec = module.lookup(encoding)
        parts = {name: value for name, value in vars(codec).items() if name[0] != "_"}
        adapted = {
            "decode": taking_bytes(codec.decode),
            "encode": encoder(encoding),
            "incrementaldecoder": lambda *errors: _Incremental(codec.incrementaldecoder(*errors)),
            "incrementalencoder": lambda *errors: _Incremental(codec.incrementalencoder(*errors)),
        }
        return module.CodecInfo(**parts | adapted)

    every = vars(module).items()
    return {
        **{name: from_bytes(mark) for name, mark in every if name.startswith("BOM")},
        **{name: taking_bytes(f) for name, f in every if name.endswith("_decode")},
        **{name: giving_bytes(f) for name, f in every if name.endswith("_encode")},
        "EncodedFile": lambda *arguments: files.File(module.EncodedFile(*arguments)),
        "decode": strings.decode,
        "encode": strings.encode,
        "escape_encode": taking_bytes(module.escape_encode),
        "getdecoder": lambda encoding: lookup(encoding).decode,
        "getencoder": encoder,
        "getincrementaldecoder": lambda encoding: lookup(encoding).incrementaldecoder,
        "getincrementalencoder": lambda encoding: lookup(encoding).incrementalencoder,
        "iterdecode": lambda parts, *rest: module.iterdecode(map(to_bytes, parts), *rest),
        "iterencode": lambda *arguments: map(from_bytes, module.iterencode(*arguments)),
        "lookup": lookup,
        "open": files.open_decoded,
    }


class _Incremental:
    def __init__(self, codec: Any) -> None:
        self._codec = codec
        self.reset = codec.reset

    def decode(self, input: Any, final: bool = False) -> Any:
        return self._codec.decode(to_bytes(input), final)

    def encode(self, input: Any, final: bool = False) -> Any:
        return from_bytes(self._codec.encode(input, final))


def _ctypes(module: Any) -> Names:
    class Library(module.CDLL):  # type: ignore[misc]
        """Gives C a `char*` for a string, where it would now get a `wchar_t*`."""

        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            super().__init__(*arguments, **keywords)
            plain: Any = self.__dict__["_FuncPtr"]
            kept = {name: getattr(plain, name) for name in ("_flags_", "_restype_")}

            def call(function: Any, *given: Any) -> Any:
                if module.c_wchar_p not in (function.argtypes or ()):
                    given = tuple(map(to_bytes, given))
                return from_bytes(plain.__call__(function, *given))

            self._FuncPtr = type(plain)("_FuncPtr", (plain,), {**kept, "__call__": call})

    return {
        **functions("c_buffer create_string_buffer memmove string_at")(module),
        "CDLL": Library,
        "cdll": module.LibraryLoader(Library),
    }


class _Database(MutableMapping[Any, Any]):
    def __init__(self, database: Any) -> None:
        self._database = database
        self.close = database.close

    def __getattr__(self, name: str) -> Any:
        return over_bytes(getattr(self._database, name))

    def __getitem__(self, key: Any) -> Any:
        return from_bytes(self._database[to_bytes(key)])

    def __setitem__(self, key: Any, value: Any) -> None:
        self._database[to_bytes(key)] = to_bytes(value)

    def __delitem__(self, key: Any) -> None:
        del self._database[to_bytes(key)]

    def __iter__(self) -> Iterator[Any]:
        return map(from_bytes, self._database.keys())

    def __len__(self) -> int:
        return len(self._database)


def _dbm(module: Any) -> Names:
    return {"open": lambda *arguments, **keywords: _Database(module.open(*arguments, **keywords))}


def _hashlib(module: Any) -> Names:
    def new(name: str, string: Any = b"") -> _OverBytes:
        return _OverBytes(functools.partial(module.new, name), string)

    def pbkdf2_hmac(hash_name: str, *arguments: Any, **keywords: Any) -> Any:
        return over_bytes(functools.partial(module.pbkdf2_hmac, hash_name))(*arguments, **keywords)

    return {
        **{name: functools.partial(new, name) for name in module.algorithms_guaranteed},
        "algorithms": ("md5", "sha1", "sha224", "sha256", "sha384", "sha512"),
        "new": new,
        "pbkdf2_hmac": pbkdf2_hmac,
    }


def _hmac(module: Any) -> Names:
    def new(key: Any, msg: Any = None, digestmod: Any = None) -> _OverBytes:
        name = "md5" if digestmod is None else getattr(digestmod, "new", digestmod)().name
        return _OverBytes(functools.partial(module.new, digestmod=name), key, msg)

    return {**functions("compare_digest")(module), "HMAC": new, "new": new}


def _marshal(module: Any) -> Names:
    return {
        "dumps": lambda *arguments: from_bytes(module.dumps(*arguments)),
        "load": lambda file: _with_strings(module.load(file)),
        "loads": lambda data: _with_strings(module.loads(to_bytes(data))),
    }


def _with_strings(value: Any) -> Any:
    if isinstance(value, dict):
        return dict(map(_with_strings, value.items()))
    if isinstance(value, (frozenset, list, set, tuple)):
        return type(value)(map(_with_strings, value))
    return from_bytes(value)


def _mmap(module: Any) -> Names:
    names = ("__getitem__", "__setitem__", "find", "rfind", "write")
    methods = {name: over_bytes(getattr(module.mmap, name)) for name in names}

    class Map(type("mmap", (module.mmap,), methods)):  # type: ignore[misc]
        """A single item was a string too."""

        def __getitem__(self, place: Any) -> Any:
            found = super().__getitem__(place)
            return found if isinstance(place, slice) else from_bytes(bytes([found]))

        def __setitem__(self, place: Any, data: Any) -> None:
            super().__setitem__(place, data if isinstance(place, slice) else ord(to_bytes(data)))

        def read_byte(self) -> Any:
            return from_bytes(bytes([super().read_byte()]))

        def write_byte(self, byte: Any) -> None:
            super().write_byte(ord(to_bytes(byte)))

    return {"mmap": Map}


def _shelve(module: Any) -> Names:
    # A shelf encodes its keys strictly, so it is given the Latin-1 reading of their bytes.
    def spelt(method: Callable[..., Any]) -> Callable[..., Any]:
        return lambda self, key, *rest: method(self, to_bytes(key).decode("latin-1"), *rest)

    class Shelf(MutableMapping[Any, Any]):
        def __init__(self, *arguments: Any, **keywords: Any) -> None:
            self._shelf = module.open(*arguments, **keywords)
            self._shelf.keyencoding = "latin-1"
            self.close, self.sync = self._shelf.close, self._shelf.sync

        __getitem__ = spelt(lambda self, key: self._shelf[key])
        __setitem__ = spelt(lambda self, key, value: self._shelf.__setitem__(key, value))
        __delitem__ = spelt(lambda self, key: self._shelf.__delitem__(key))

        def __iter__(self) -> Iterator[Any]:
            return (from_bytes(key.encode("latin-1")) for key in self._shelf)

        def __len__(self) -> int:
            return len(self._shelf)

    return {"open": Shelf}


def _socket(module: Any) -> Names:
    return {
        "inet_aton": lambda address: from_bytes(module.inet_aton(address)),
        "inet_pton": lambda family, address: from_bytes(module.inet_pton(family, address)),
        **functions("inet_ntoa inet_ntop")(module),
    }


def _struct(module: Any) -> Names:
    def pack(layout: str, *values: Any) -> Any:
        values = tuple(to_bytes(operators.scalar(value)) for value in values)
        try:
            return from_bytes(module.pack(layout, *values))
        except module.error:  # a float was accepted for an integer
            whole = (int(v) if isinstance(v, float) and v.is_integer() else v for v in values)
            return from_bytes(module.pack(layout, *whole))

    class Struct(_OverBytes):
        def __init__(self, format: str) -> None:
            super().__init__(module.Struct, format)
            self.pack = functools.partial(pack, format)

    return {**functions("pack_into unpack unpack_from")(module), "Struct": Struct, "pack": pack}


def _uuid(module: Any) -> Names:
    def make(hex: Any = None, *arguments: Any, **keywords: Any) -> Any:
        return over_bytes(functools.partial(module.UUID, hex))(*arguments, **keywords)

    def named(function: Callable[..., Any]) -> Callable[..., Any]:
        return lambda namespace, name: function(namespace, strings.to_text(name))

    return {
        "UUID": _made_by(module.UUID, make),
        "uuid3": named(module.uuid3),
        "uuid5": named(module.uuid5),
    }


def _element_tree(module: Any) -> Names:
    return {
        **functions("XML fromstring")(module),
        "fromstringlist": lambda parts, *rest: module.fromstringlist(map(to_bytes, parts), *rest),
        "tostring": lambda *arguments, **named: from_bytes(module.tostring(*arguments, **named)),
    }


def _one_hash(name: str) -> Callable[[Any], Names]:
    return lambda module: dict.fromkeys([name.removesuffix("1"), "new"], _hashlib(module)[name])


def _zlib(module: Any) -> Names:
    return {
        **functions("compress decompress")(module),
        **_objects(module, "compressobj decompressobj"),
        "adler32": _signed(module.adler32),
        "crc32": _signed(module.crc32),
    }


CHANGES: dict[str, Callable[[Any], Names]] = {
    "aifc": _aifc,
    "anydbm": _dbm,
    "array": _array,
    "audioop": functions(),
    "base64": _base64,
    "binascii": lambda module: {**functions()(module), "crc32": _signed(module.crc32)},
    "bz2": _bz2,
    "codecs": _codecs,
    "ctypes": _ctypes,
    "dumbdbm": _dbm,
    "fcntl": functions("fcntl ioctl"),
    "hashlib": _hashlib,
    "hmac": _hmac,
    "imghdr": lambda module: {"what": lambda file, h=None: module.what(file, to_bytes(h))},
    "marshal": _marshal,
    "md5": _one_hash("md5"),
    "mmap": _mmap,
    "quopri": functions("decodestring encodestring"),
    "sha": _one_hash("sha1"),
    "shelve": _shelve,
    "socket": _socket,
    "sqlite3": lambda _: {"Binary": strings.to_buffer},
    "struct": _struct,
    "sunau": lambda module: {"openfp": module.open},
    "uuid": _uuid,
    "wave": lambda module: {"openfp": module.open},
    "xdrlib": lambda module: _objects(module, "Packer Unpacker"),
    "xml.dom.minidom": functions("parseString"),
    "xml.etree.ElementTree": _element_tree,
    "xml.etree.cElementTree": _element_tree,
    "xml.sax": functions("parseString"),
    "xmlrpclib": lambda module: {"Binary": _made_by(module.Binary, over_bytes(module.Binary))},
    "zlib": _zlib,
}
