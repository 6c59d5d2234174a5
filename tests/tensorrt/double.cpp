// A double of TensorRT's libraries. The test writes lenient.h from TensorRT's headers: for each
// interface, a class whose functions all abort, so that only those in use need be written here.
//
// A model is the text "double B H W", anywhere in a file, with -1 for what is open. A plan goes on
// with the least, best and most of its profile. The network takes [B, 3, H, W] and gives
// [B, 6, H/32 * W/32]: one box, scored by the first pixel's red and green. What the documentation
// forbids aborts, and what happens is written to the file in DOUBLE_LOG.
#include <algorithm>
#include <cassert>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <sstream>

#include <NvInfer.h>
#include <NvInferPlugin.h>
#include <NvOnnxParser.h>

#include "lenient.h"

using namespace nvinfer1;

namespace {

ILogger *log_to;

template <typename... Values> void record(const Values &...values) {
    std::ostringstream line;
    ((line << values << ' '), ...);
    FILE *file = std::fopen(std::getenv("DOUBLE_LOG"), "a");
    std::fprintf(file, "%s\n", line.str().c_str());
    std::fclose(file);
}

bool refuse(const char *reason) {
    log_to->log(ILogger::Severity::kERROR, reason);
    return false;
}

bool is_told_to_fail(const char *step) {
    const char *wanted = std::getenv("DOUBLE_FAILS");
    return wanted && !std::strcmp(wanted, step) && !refuse("as the test wished");
}

bool is_input(const char *name) {
    assert(!std::strcmp(name, "images") || !std::strcmp(name, "output0"));
    return name[0] == 'i';
}

Dims output_for(const Dims &input) {
    const bool open = input.d[2] < 0 || input.d[3] < 0;
    return Dims3(input.d[0], 6, open ? -1 : input.d[2] / 32 * (input.d[3] / 32));
}

// An object that its parent must outlive.
struct Family {
    explicit Family(Family *parent = nullptr) : parent(parent) {
        if (parent)
            parent->children++;
    }
    ~Family() {
        assert(children == 0);
        if (parent)
            parent->children--;
    }
    Family *parent;
    int children = 0;
};

// TensorRT's classes pass every call on to an object of a second kind.
template <typename Front, typename Back> struct Fronted : Front {
    template <typename... Arguments> explicit Fronted(Arguments &&...given) : back(given...) {
        this->mImpl = &back;
    }
    ~Fronted() noexcept override = default;
    Back back;
};

template <typename Back, typename Front> Back &back_of(Front &front) {
    return static_cast<Fronted<Front, Back> &>(front).back;
}

struct Shapes {
    Dims declared, least, best, most;
};

struct Context : apiv::LenientVExecutionContext, Family {
    Context(Family *engine, const Shapes &shapes)
        : Family(engine), shapes(shapes), dims(shapes.declared) {
        static int count;
        record("context", id = ++count);
    }
    bool setInputShape(const char *name, const Dims &given) noexcept override {
        assert(is_input(name) && given.nbDims == 4);
        for (int axis = 0; axis < 4; axis++)
            if (given.d[axis] < shapes.least.d[axis] || given.d[axis] > shapes.most.d[axis])
                return refuse("the shape is outside the profile");
        dims = given;
        return true;
    }
    Dims getTensorShape(const char *name) const noexcept override {
        return is_input(name) ? dims : output_for(dims);
    }
    bool setInputTensorAddress(const char *name, const void *data) noexcept override {
        assert(is_input(name) && reinterpret_cast<uintptr_t>(data) % 256 == 0);
        return (input = static_cast<const float *>(data));
    }
    bool setTensorAddress(const char *name, void *data) noexcept override {
        assert(!is_input(name) && reinterpret_cast<uintptr_t>(data) % 256 == 0);
        return (output = static_cast<float *>(data));
    }
    bool enqueueV3(cudaStream_t stream) noexcept override {
        const int64_t pixels = dims.d[2] * dims.d[3], anchors = output_for(dims).d[2];
        assert(input && output && dims.d[0] > 0 && anchors > 0);
        record("enqueue", id, reinterpret_cast<uintptr_t>(stream), dims.d[0], dims.d[2], dims.d[3]);
        std::fill_n(output, dims.d[0] * 6 * anchors, 0.0f);
        for (int64_t row = 0; row < dims.d[0]; row++) {
            const float *image = input + row * 3 * pixels;
            const float fields[] = {16, 16, 8, 8, image[0], image[pixels]};
            for (int field = 0; field < 6; field++)
                output[(row * 6 + field) * anchors] = fields[field];
        }
        return !is_told_to_fail("enqueue");
    }
    Shapes shapes;
    Dims dims;
    int id;
    const float *input = nullptr;
    float *output = nullptr;
};

// The output is listed first, since TensorRT promises no order.
struct Engine : apiv::LenientVCudaEngine, Family {
    Engine(Family *runtime, const Shapes &shapes) : Family(runtime), shapes(shapes) {
    }
    int32_t getNbIOTensors() const noexcept override {
        return 2;
    }
    const char *getIOTensorName(int32_t index) const noexcept override {
        return index ? "images" : "output0";
    }
    TensorIOMode getTensorIOMode(const char *name) const noexcept override {
        return is_input(name) ? TensorIOMode::kINPUT : TensorIOMode::kOUTPUT;
    }
    TensorLocation getTensorLocation(const char *) const noexcept override {
        return TensorLocation::kDEVICE;
    }
    TensorFormat getTensorFormat(const char *) const noexcept override {
        return TensorFormat::kLINEAR;
    }
    DataType getTensorDataType(const char *) const noexcept override {
        return DataType::kFLOAT;
    }
    Dims getTensorShape(const char *name) const noexcept override {
        return is_input(name) ? shapes.declared : output_for(shapes.declared);
    }
    Dims getProfileShape(const char *name, int32_t profile,
                         OptProfileSelector which) const noexcept override {
        assert(is_input(name) && profile == 0);
        return which == OptProfileSelector::kMIN   ? shapes.least
               : which == OptProfileSelector::kOPT ? shapes.best
                                                   : shapes.most;
    }
    IExecutionContext *
    createExecutionContext(ExecutionContextAllocationStrategy) noexcept override {
        return is_told_to_fail("context") ? nullptr
                                          : new Fronted<IExecutionContext, Context>(this, shapes);
    }
    Shapes shapes;
};

bool read_dims(std::istream &text, Dims &dims) {
    dims = Dims4(0, 3, 0, 0);
    return bool(text >> dims.d[0] >> dims.d[2] >> dims.d[3]);
}

struct Runtime : apiv::LenientVRuntime, Family {
    ICudaEngine *deserializeCudaEngine(const void *blob, size_t size) noexcept override {
        std::istringstream text(std::string(static_cast<const char *>(blob), size));
        std::string word;
        Shapes shapes;
        text >> word;
        if (word != "double" || !read_dims(text, shapes.declared) ||
            !read_dims(text, shapes.least) || !read_dims(text, shapes.best) ||
            !read_dims(text, shapes.most)) {
            refuse("the magic tag does not match");
            return nullptr;
        }
        record("load");
        return new Fronted<ICudaEngine, Engine>(this, shapes);
    }
};

struct Tensor : apiv::LenientVTensor {
    explicit Tensor(const Tensor *source) : source(source) {
    }
    const char *getName() const noexcept override {
        return source ? "output0" : "images";
    }
    DataType getType() const noexcept override {
        return DataType::kFLOAT;
    }
    Dims getDimensions() const noexcept override {
        if (source && is_told_to_fail("inference"))
            return Dims3(-1, 6, -1);
        return source ? output_for(source->dims) : dims;
    }
    void setDimensions(const Dims &given) noexcept override {
        assert(!source);
        dims = given;
    }
    const Tensor *source;
    Dims dims = {};
};

struct Network : apiv::LenientVNetworkDefinition, Family {
    explicit Network(Family *builder) : Family(builder) {
    }
    int32_t getNbInputs() const noexcept override {
        return 1;
    }
    int32_t getNbOutputs() const noexcept override {
        return 1;
    }
    ITensor *getInput(int32_t) const noexcept override {
        return &input;
    }
    ITensor *getOutput(int32_t) const noexcept override {
        return &output;
    }
    mutable Fronted<ITensor, Tensor> input{nullptr}, output{&input.back};
    bool has_weights = false; // they are the parser's
};

struct Parser : nvonnxparser::LenientIParser, nvonnxparser::LenientIParserError, Family {
    explicit Parser(Network &network) : Family(&network), network(network) {
    }
    ~Parser() noexcept override {
        network.has_weights = false;
    }
    bool parse(const void *bytes, size_t size, const char *path) noexcept override {
        assert(path);
        const std::string file(static_cast<const char *>(bytes), size);
        const size_t start = file.find("double ");
        std::istringstream text(start == file.npos ? "" : file.substr(start + 7));
        return network.has_weights = read_dims(text, network.input.back.dims);
    }
    int getNbErrors() const noexcept override {
        return !network.has_weights;
    }
    const IParserError *getError(int) const noexcept override {
        return this;
    }
    const char *desc() const override {
        return "no importer is registered for the operator";
    }
    Network &network;
};

struct Profile : apiv::LenientVOptimizationProfile {
    bool setDimensions(const char *name, OptProfileSelector which,
                       const Dims &given) noexcept override {
        assert(is_input(name) && *std::min_element(given.d, given.d + given.nbDims) > 0);
        dims[static_cast<int>(which)] = given;
        return true;
    }
    Dims dims[3] = {};
};

struct Config : apiv::LenientVBuilderConfig, Family {
    explicit Config(Family *builder) : Family(builder) {
    }
    void setFlag(BuilderFlag flag) noexcept override {
        assert(NV_TENSORRT_MAJOR == 10 && static_cast<int>(flag) == 0);
        precision = "fp16";
    }
    void clearFlag(BuilderFlag flag) noexcept override {
        assert(flag == BuilderFlag::kTF32);
        precision = "fp32";
    }
    int32_t addOptimizationProfile(const IOptimizationProfile *) noexcept override {
        return profiles++;
    }
    const char *precision = "typed";
    int32_t profiles = 0;
};

struct Memory : apiv::LenientVHostMemory {
    explicit Memory(const std::string &text) : text(text) {
    }
    void *data() const noexcept override {
        return const_cast<char *>(text.data());
    }
    size_t size() const noexcept override {
        return text.size();
    }
    std::string text;
};

struct Builder : apiv::LenientVBuilder, Family {
    INetworkDefinition *createNetworkV2(NetworkDefinitionCreationFlags) noexcept override {
        return new Fronted<INetworkDefinition, Network>(this);
    }
    IBuilderConfig *createBuilderConfig() noexcept override {
        return new Fronted<IBuilderConfig, Config>(this);
    }
    IOptimizationProfile *createOptimizationProfile() noexcept override {
        return &profile;
    }
    IHostMemory *buildSerializedNetwork(INetworkDefinition &definition,
                                        IBuilderConfig &settings) noexcept override {
        const Network &network = back_of<Network>(definition);
        const Config &config = back_of<Config>(settings);
        const Dims &declared = network.input.back.dims;
        const bool open = *std::min_element(declared.d, declared.d + 4) < 0;
        assert(network.has_weights && config.profiles == open);
        if (is_told_to_fail("build"))
            return nullptr;
        std::ostringstream text;
        text << "double";
        for (int i = -1; i < 3; i++) {
            const Dims &dims = i >= 0 && open ? profile.back.dims[i] : declared;
            text << ' ' << dims.d[0] << ' ' << dims.d[2] << ' ' << dims.d[3];
        }
        record("build", config.precision, text.str());
        return new Fronted<IHostMemory, Memory>(text.str());
    }
    Fronted<IOptimizationProfile, Profile> profile;
};

} // namespace

extern "C" {

void *createInferRuntime_INTERNAL(void *, int32_t version) noexcept {
    assert(version == NV_TENSORRT_VERSION);
    return static_cast<IRuntime *>(new Fronted<IRuntime, Runtime>);
}

void *createInferBuilder_INTERNAL(void *, int32_t) noexcept {
    return static_cast<IBuilder *>(new Fronted<IBuilder, Builder>);
}

void *createNvOnnxParser_INTERNAL(void *network, void *, int) noexcept {
    Parser *parser = new Parser(back_of<Network>(*static_cast<INetworkDefinition *>(network)));
    return static_cast<nvonnxparser::IParser *>(parser);
}

bool initLibNvInferPlugins(void *logger, const char *) {
    return (log_to = static_cast<ILogger *>(logger));
}

int32_t getInferLibVersion() noexcept {
    return NV_TENSORRT_VERSION + (std::getenv("DOUBLE_IS_NEWER") != nullptr);
}
}
